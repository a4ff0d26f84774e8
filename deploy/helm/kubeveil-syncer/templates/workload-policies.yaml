{{- include "syncer.translateValues" . -}}
{{- $policy := .Values.policies.networkPolicy -}}
{{- if $policy.enabled -}}
{{- $ranges := .Files.Get "files/ranges.yaml" | fromYaml -}}
{{- $allow := .Values.config.allow | default dict -}}
{{- $own := printf "{podSelector: {%s}}" (include "syncer.workloads" .) -}}
{{- $trusted := list (dict "podSelector" (dict "matchLabels" (include "syncer.selector" . | fromYaml))) -}}
{{- range $policy.allowedNamespaces }}
{{- $trusted = append $trusted (dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .))) }}
{{- end -}}
# What the tenant's pods may always do. The pods outlive `helm uninstall`, and so must their isolation.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "syncer.keptMetadata" (list . "isolation") | nindent 2 }}
spec:
  podSelector: {{- include "syncer.workloads" . | nindent 4 }}
  policyTypes: [Ingress, Egress]
  ingress:
  - from: {{ toJson $trusted }}
  egress:
  - to: {{ toJson $trusted }}
  {{- include "syncer.hostDNS" . | nindent 2 }}
  {{- include "syncer.importedServices" . | replace "\n" "\n  " }}
  {{- range $policy.extraWorkloadRules }}
  - {{ toJson . }}
  {{- end }}
---
# The next two are defaults. The syncer labels the pods for which the tenant has policies of its own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "syncer.keptMetadata" (list . "ingress") | nindent 2 }}
spec:
  podSelector:
    {{- include "syncer.workloads" . | nindent 4 }}
    matchExpressions: [{key: kubeveil.dev/own-ingress-policy, operator: DoesNotExist}]
  policyTypes: [Ingress]
  ingress:
  - from:
    - {{ $own }}
    {{- range $policy.ingressCIDRs }}
    - ipBlock: {cidr: {{ quote . }}}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "syncer.keptMetadata" (list . "egress") | nindent 2 }}
spec:
  podSelector:
    {{- include "syncer.workloads" . | nindent 4 }}
    matchExpressions: [{key: kubeveil.dev/own-egress-policy, operator: DoesNotExist}]
  policyTypes: [Egress]
  egress:
  {{- if has "AnyEgress" ($allow.exemptions | default list) }}
  - {}
  {{- else }}
  - to:
    - {{ $own }}
    {{- range list "0.0.0.0/0" "::/0" }}
    {{- include "syncer.without" (list . (concat $ranges.private $ranges.metadata)) | replace "\n" "\n    " }}
    {{- end }}
    {{- range $allow.egressCIDRs }}
    {{- include "syncer.without" (list . $ranges.metadata) | replace "\n" "\n    " }}
    {{- end }}
  {{- end }}
{{- end }}
