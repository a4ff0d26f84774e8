{{- include "syncer.translateValues" . -}}
{{- $name := include "syncer.clusterName" . }}
{{- range $namespace, $rules := include "syncer.outsideRules" . | fromJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "syncer.labels" $ | nindent 4 }}
rules: {{ uniq $rules | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "syncer.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
- {kind: ServiceAccount, namespace: {{ quote $.Release.Namespace }}, name: {{ quote $.Release.Name }}}
{{- end }}
{{- range include "syncer.exports" . | fromJsonArray }}
{{- if ne .namespace $.Release.Namespace }}
---
# The syncer fills it. A right to create it could not be limited to its name.
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote .name }}
  namespace: {{ quote .namespace }}
  labels: {{- include "syncer.labels" $ | nindent 4 }}
{{- end }}
{{- end }}
