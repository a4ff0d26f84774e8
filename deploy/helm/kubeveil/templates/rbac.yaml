{{- $name := include "kubeveil.name" . -}}
{{- $clusterName := include "kubeveil.clusterName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubeveil.labels" . | nindent 4 }}
---
# The right to impersonate makes this as strong as cluster-admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $clusterName }}
  labels: {{- include "kubeveil.labels" . | nindent 4 }}
rules:
{{ .Files.Get "files/serve-rules.yaml" -}}
# What `kubeveil init` needs besides.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [tenants.kubeveil.dev]
  verbs: [create, patch]
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas, prioritylevelconfigurations]
  resourceNames: [kubeveil-tenants]
  verbs: [create, patch]
---
# For `kubeveil init`, which makes the CA and the gateway's record. A `create` cannot be limited to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $clusterName }}
  namespace: kubeveil-system
  labels: {{- include "kubeveil.labels" . | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [create]
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ quote $clusterName }}
  {{- if eq . "Role" }}
  namespace: kubeveil-system
  {{- end }}
  labels: {{- include "kubeveil.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ quote $clusterName }}}
subjects:
- {kind: ServiceAccount, namespace: {{ quote $.Release.Namespace }}, name: {{ $name }}}
{{- end }}
