{{if .Admission -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: messaging-operator}
webhooks:
- name: default.messaging.example.org
  clientConfig: {{.ClientConfig "/default-queue"}}
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  rules:
  - {apiGroups: [messaging.example.org], apiVersions: [v1], resources: [queues], operations: [CREATE]}
- name: stamp.messaging.example.org
  clientConfig: {{.ClientConfig "/stamp-config-map"}}
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
  objectSelector:
    matchExpressions:
    - {key: messaging.example.org/queue, operator: Exists}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [messaging-system]}
  matchConditions:
  - {name: not-billing, expression: request.namespace != "billing"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: messaging-operator}
webhooks:
- name: validate.messaging.example.org
  clientConfig: {{.ClientConfig "/validate-queue"}}
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  rules:
  - {apiGroups: [messaging.example.org], apiVersions: [v1], resources: [queues], operations: [CREATE, UPDATE, DELETE]}
{{end -}}
