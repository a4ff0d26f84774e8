apiVersion: v1
kind: Namespace
metadata:
  name: demanding-system
  labels: {control-plane: manager, pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: demanding
  annotations: {ingressclass.kubernetes.io/is-default-class: "true"}
spec: {controller: demanding.test/ingress}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: demanding}
value: 1000000
{{- range list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata: {name: demanding}
webhooks:
- name: jars.demanding.test
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: {{ add 5 $.Release.Revision }}
  clientConfig: {service: {namespace: {{ $.Release.Namespace }}, name: operator}}
  rules: [{apiGroups: [demanding.test], apiVersions: [v1], operations: [CREATE], resources: [jars]}]
{{- end }}
