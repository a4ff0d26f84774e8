{{- include "syncer.translateValues" . -}}
{{- $name := .Release.Name -}}
{{- $rules := include "syncer.rules" (list . "rules") | fromYamlArray | uniq -}}
{{- $clusterRules := include "syncer.rules" (list . "clusterRules") | fromYamlArray | uniq -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "syncer.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "syncer.metadata" . | nindent 2 }}
rules:
# Its own Service, and its Secrets. A `create` cannot be limited to a name, and `delete` is for `cleanup`.
- {apiGroups: [""], resources: [services], resourceNames: [{{ quote $name }}], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-certs, {{ $name }}-modules, vc-{{ $name }}], verbs: [get, list, watch, update, delete]}
{{- if ne .Values.podSecurity "unmanaged" }}
# Through a Role this reaches only its own namespace, and the policy in pod-security.yaml narrows it to one label.
- {apiGroups: [""], resources: [namespaces], resourceNames: [{{ quote .Release.Namespace }}], verbs: [get, patch]}
{{- end }}
{{- if .Values.etcd.servers }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}-leader], verbs: [get, list, watch, update, delete]}
{{- end }}
{{- range $rules }}
- {{ toJson . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "syncer.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
- {kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: {{ quote $name }}}
{{- if $clusterRules }}
{{- $clusterName := include "syncer.clusterName" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $clusterName }}
  labels: {{- include "syncer.labels" . | nindent 4 }}
rules:
{{- range $clusterRules }}
- {{ toJson . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $clusterName }}
  labels: {{- include "syncer.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $clusterName }}}
subjects:
- {kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: {{ quote $name }}}
{{- end }}
