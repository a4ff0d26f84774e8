{{- define "syncer.workloads" -}}
matchLabels: {vcluster.loft.sh/managed-by: {{ quote .Release.Name }}}
{{- end }}

{{/* An object of the host's, as JSON. Whoever installs with no cluster-scoped objects may not be able to read it. */}}
{{- define "syncer.lookup" -}}
{{- if eq (first .).Values.podSecurity "unmanaged" }}{}{{ else }}{{ lookup (index . 1) (index . 2) (index . 3) (index . 4) | toJson }}{{ end -}}
{{- end }}

{{/* The egress rules for the host's DNS. A policy sees the pod's port, which is a high one for some resolvers. */}}
{{- define "syncer.hostDNS" -}}
- to:
  - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
    podSelector: {matchExpressions: [{key: k8s-app, operator: In, values: [coredns, kube-dns, node-local-dns]}]}
  - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: openshift-dns}}
  ports:
  {{- range list 53 1053 5353 8053 }}
  - {protocol: UDP, port: {{ . }}}
  - {protocol: TCP, port: {{ . }}}
  {{- end }}
- to:
  {{- range list "169.254.20.10" "169.254.25.10" "169.254.169.254" }}
  - ipBlock: {cidr: {{ . }}/32}
  {{- end }}
  {{- with include "syncer.lookup" (list . "v1" "Service" "kube-system" "kube-dns") | fromJson | dig "spec" "clusterIP" "" }}
  - ipBlock: {cidr: "{{ . }}/{{ contains ":" . | ternary 128 32 }}"}
  {{- end }}
  ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
{{- end }}

{{/* A range as its IP version and the bits of its prefix. One range holds another if its bits start the other's. */}}
{{- define "syncer.bits" -}}
{{- $parts := splitList "/" . }}{{ $bits := "" }}
{{- if contains ":" . }}
  {{- $halves := list }}
  {{- range splitList "::" (first $parts) }}
    {{- $half := "" }}
    {{- range splitList ":" . | compact }}{{ $half = printf "%s%016b" $half (print "0x" . | int) }}{{ end }}
    {{- $halves = append $halves $half }}
  {{- end }}
  {{- $bits = print "6" (join (repeat (sub 128 (join "" $halves | len) | int) "0") $halves) }}
{{- else }}
  {{- $bits = "4" }}
  {{- range splitList "." (first $parts) }}{{ $bits = printf "%s%08b" $bits (atoi .) }}{{ end }}
{{- end }}
{{- trunc (last $parts | atoi | add1 | int) $bits }}
{{- end }}

{{/* The peer for what is left of a range once some others are taken out. It takes the range and the others. */}}
{{- define "syncer.without" -}}
{{- $whole := include "syncer.bits" (first .) }}{{ $except := list }}{{ $isClosed := false }}
{{- range last . }}
  {{- $hole := include "syncer.bits" . }}
  {{- if hasPrefix $hole $whole }}{{ $isClosed = true }}
  {{- else if hasPrefix $whole $hole }}{{ $except = append $except . }}{{ end }}
{{- end }}
{{- if not $isClosed }}
- ipBlock: {cidr: {{ first . | quote }}, except: {{ toJson $except }}}
{{- end }}
{{- end }}
