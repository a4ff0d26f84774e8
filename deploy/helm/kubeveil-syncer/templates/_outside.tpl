{{/* What a virtual cluster reads and writes on the host, besides its copies. */}}

{{/* The entries of the configuration's `fromHost`, as JSON: its own, and those in vcluster's spelling. */}}
{{- define "syncer.imports" -}}
{{- $own := .Release.Namespace }}{{ $entries := .Values.config.fromHost | default list -}}
{{- range $key, $resource := dict "configMaps" "configmaps" "secrets" "secrets" -}}
  {{- $switch := dig "fromHost" $key dict $.Values.sync -}}
  {{- $mappings := dig "mappings" "byName" dict $switch -}}
  {{- if and $switch.enabled (not $mappings) }}{{ fail (printf "sync.fromHost.%s needs mappings.byName" $key) }}{{ end -}}
  {{- range $from, $to := ternary $mappings dict (default false $switch.enabled) -}}
    {{- $from = default "/*" $from -}}
    {{- if hasPrefix "/" $from }}{{ $from = print $own $from }}{{ end -}}
    {{- if not (contains "/" $to) }}{{ $to = printf "%s/%s" $to (base $from) }}{{ end -}}
    {{- $entries = append $entries (dict "resource" $resource "from" $from "to" $to) -}}
  {{- end -}}
{{- end -}}
{{- range dig "replicateServices" "fromHost" list .Values.networking -}}
  {{- $from := contains "/" .from | ternary .from (printf "%s/%s" $own .from) -}}
  {{- $entries = append $entries (dict "resource" "services" "from" $from "to" .to) -}}
{{- end -}}

{{- range $entries -}}
  {{- $place := "^[a-z0-9][-a-z0-9]*/(\\*|[a-z0-9][-a-z0-9.]*)$" -}}
  {{- if or (not (regexMatch $place .from)) (not (regexMatch $place .to)) (ne (hasSuffix "*" .from) (hasSuffix "*" .to)) -}}
    {{- fail (printf "the %s %s cannot be shown as %s; write both as NAMESPACE/NAME, or both as NAMESPACE/*" .resource .from .to) -}}
  {{- end -}}
  {{- if and (eq .resource "secrets") (eq .from (print $own "/*")) -}}
    {{- fail "the release's namespace holds the cluster's keys, so name each Secret that is to be shown from there" -}}
  {{- end -}}
{{- end -}}
{{- toJson $entries -}}
{{- end }}

{{/* The further Secrets with the admin's kubeconfig, as JSON. */}}
{{- define "syncer.exports" -}}
{{- $exports := list -}}
{{- range prepend (default list .Values.exportKubeConfig.additionalSecrets) (default dict .Values.exportKubeConfig.secret) -}}
  {{- if or .name .namespace -}}
    {{- $defaults := dict "name" (print "vc-" $.Release.Name) "namespace" $.Release.Namespace -}}
    {{- $exports = append $exports (merge (deepCopy .) $defaults) -}}
  {{- end -}}
{{- end -}}
{{- toJson $exports -}}
{{- end }}

{{/* The rights that both need, as JSON: a list of rules for each namespace. */}}
{{- define "syncer.outsideRules" -}}
{{- $rules := dict -}}
{{- range include "syncer.imports" . | fromJsonArray -}}
  {{- $rule := dict "apiGroups" (list "") "resources" (list .resource) "verbs" (list "list" "watch") -}}
  {{- if not (hasSuffix "*" .from) }}{{ $_ := set $rule "resourceNames" (list (base .from)) }}{{ end -}}
  {{- $_ := set $rules (dir .from) (append (get $rules (dir .from) | default list) $rule) -}}
{{- end -}}
{{- range include "syncer.exports" . | fromJsonArray -}}
  {{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list .name) "verbs" (list "get" "update") -}}
  {{- $_ := set $rules .namespace (append (get $rules .namespace | default list) $rule) -}}
{{- end -}}
{{- toJson $rules -}}
{{- end }}

{{/*
The egress rules that lead to the host's Services that are shown inside. A policy sees the pods behind them, so a
Service whose selector cannot be looked up gets none.
*/}}
{{- define "syncer.importedServices" -}}
{{- range include "syncer.imports" . | fromJsonArray }}
{{- $spec := include "syncer.importedSpec" (list $ .) | fromJson }}
{{- if or $spec.selector (and (eq .resource "services") (hasSuffix "*" .from)) }}
{{- $pods := $spec.selector | default dict }}
- to:
  - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ dir .from | quote }}}}
    podSelector:
      matchLabels: {{ toJson $pods }}
      {{- if not (hasKey $pods "vcluster.loft.sh/managed-by") }}
      matchExpressions: [{key: vcluster.loft.sh/managed-by, operator: DoesNotExist}]
      {{- end }}
  {{- with $spec.ports }}
  ports:
  {{- range . }}
  - {protocol: {{ .protocol }}, port: {{ toJson .targetPort }}}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* It takes the root and an import. Gives the spec of the Service that it names, as JSON, or else an empty map. */}}
{{- define "syncer.importedSpec" -}}
{{- $import := last . }}{{ $spec := dict -}}
{{- if and (eq $import.resource "services") (not (hasSuffix "*" $import.from)) -}}
  {{- $spec = include "syncer.lookup" (list (first .) "v1" "Service" (dir $import.from) (base $import.from)) | fromJson | dig "spec" dict -}}
{{- end -}}
{{- toJson $spec -}}
{{- end }}

{{- define "syncer.manifests" -}}
{{- $given := dig "deploy" "vcluster" dict .Values.experimental -}}
{{- list $given.manifests (tpl (default "" $given.manifestsTemplate) .) | compact | join "\n---\n" -}}
{{- end }}
