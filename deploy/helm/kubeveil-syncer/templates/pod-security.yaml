{{- include "syncer.translateValues" . -}}
{{- if ne .Values.podSecurity "unmanaged" -}}
{{- $name := printf "kubeveil-syncer.%s.%s" .Release.Namespace .Release.Name -}}
# The syncer labels its namespace, which Helm cannot. This keeps it from using that right for anything else.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "syncer.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], resourceNames: [{{ quote .Release.Namespace }}], operations: [UPDATE]}
  matchConditions:
  - name: by-the-syncer
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}'
  variables:
  - {name: key, expression: "'pod-security.kubernetes.io/enforce'"}
  - {name: before, expression: oldObject.metadata.labels}
  - {name: after, expression: object.metadata.labels}
  validations:
  - reason: Forbidden
    message: the syncer can only raise the Pod Security level of its namespace
    expression: >-
      variables.after[?variables.key].orValue('') in ['restricted', variables.before[?variables.key].orValue('') == 'restricted' ? 'restricted' : 'baseline']
      && variables.before.all(key, key in variables.after)
      && variables.after.all(key, key == variables.key || variables.after[?key] == variables.before[?key])
      && ['annotations', 'finalizers', 'ownerReferences'].all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "syncer.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
