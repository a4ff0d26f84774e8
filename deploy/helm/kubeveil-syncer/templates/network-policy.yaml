{{- include "syncer.translateValues" . -}}
{{- $policy := .Values.policies.networkPolicy -}}
# The tenant's pods share this namespace. They may reach the virtual API, and not the metrics or a plugin.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "syncer.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "syncer.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.enabled }}, Egress{{ end }}]
  ingress:
  - ports: [{port: 8443}]
  - ports: [{port: 8080}]
    from:
    - namespaceSelector: {}
      podSelector:
        matchExpressions: [{key: vcluster.loft.sh/managed-by, operator: DoesNotExist}]
  {{- if $policy.enabled }}
  # The tenant decides where the virtual API server calls, by its webhooks and APIServices.
  egress:
  - to: [{podSelector: { {{- include "syncer.workloads" . -}} }}]
  {{- include "syncer.hostDNS" . | nindent 2 }}
  {{- $ports := $policy.hostAPI.ports | toStrings }}
  {{- range include "syncer.lookup" (list . "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes") | fromJson | dig "ports" list }}
  {{- $ports = append $ports (toString .port) }}
  {{- end }}
  - ports:
    {{- range uniq $ports }}
    - port: {{ . }}
    {{- end }}
    {{- with $policy.hostAPI.cidrs }}
    to:
    {{- range . }}
    - ipBlock: {cidr: {{ quote . }}}
    {{- end }}
    {{- end }}
  {{- range .Values.etcd.servers }}
  - ports: [{port: {{ trimSuffix "/" . | splitList ":" | last }}}]
  {{- end }}
  {{- range $policy.extraControlPlaneRules }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
