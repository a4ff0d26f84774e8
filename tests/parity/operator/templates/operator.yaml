{{- $name := .Release.Name }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:{{ $name }}
  labels: {app: {{ $name }}}
rules:
- {apiGroups: [""], resources: {{ toJson .Values.resources }}, verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces, nodes, persistentvolumes], verbs: [get, list, watch]}
- {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {app: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ $name }}"}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ $name }}"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ $name }}-support}]
{{- if .Values.webhook }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ $name }}}
{{- end }}
