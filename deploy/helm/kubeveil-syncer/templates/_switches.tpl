{{/* Each kind of files/kinds.yaml, and whether it is on. */}}
{{- define "syncer.switches" -}}
{{- $on := dict -}}
{{- range $name, $kind := .Files.Get "files/kinds.yaml" | fromYaml -}}
  {{- $given := list (dig $name "enabled" nil $.Values.sync) -}}
  {{- with $kind.today -}}
    {{- $path := splitList "." . -}}
    {{- $given = append $given (dig (first $path) (last $path) "enabled" nil $.Values.sync) -}}
  {{- end -}}
  {{- $given = without $given nil "auto" | uniq -}}
  {{- if gt (len $given) 1 }}{{ fail (printf "sync.%s.enabled and sync.%s.enabled disagree" $name $kind.today) }}{{ end -}}
  {{- $_ := set $on $name (append $given (default false $kind.default) | first) -}}
{{- end -}}
{{- toYaml $on -}}
{{- end }}

{{/* The same once `config.sync` has had the last word, as it has in the syncer. */}}
{{- define "syncer.finalSwitches" -}}
{{- $on := include "syncer.switches" . | fromYaml -}}
{{- range $name, $given := .Values.config.sync -}}
  {{- if not (hasKey $on $name) }}{{ fail (printf "config.sync has no %s; the kinds are %s" $name (keys $on | sortAlpha | join ", ")) }}{{ end -}}
  {{- $_ := set $on $name $given -}}
{{- end -}}
{{- if and $on.pods (not $on.services) }}{{ fail "sync: pods need services, for cluster DNS" }}{{ end -}}
{{- if and $on.pods (not $on.nodes) (not (get $on "fake-nodes")) }}{{ fail "sync: pods need nodes or fake-nodes, to be bound to" }}{{ end -}}
{{- if and $on.storageclasses $on.hoststorageclasses }}{{ fail "sync: storage classes can go to the host or come from it, but not both" }}{{ end -}}
{{- toYaml $on -}}
{{- end }}

{{/* The flags that follow from `sync`. */}}
{{- define "syncer.syncArguments" -}}
{{- $on := include "syncer.switches" . | fromYaml -}}
{{- $changes := list -}}
{{- range $name, $kind := .Files.Get "files/kinds.yaml" | fromYaml -}}
  {{- if ne (get $on $name) (default false $kind.default) -}}
    {{- $changes = append $changes (print (ternary "" "-" (get $on $name)) $name) -}}
  {{- end -}}
{{- end -}}
{{- with $changes }}
- --sync={{ join "," . }}
{{- end }}
{{- $older := .Values.sync.nodes | default dict }}
{{- $selector := dig "fromHost" "nodes" "selector" dict .Values.sync }}
{{- if and (hasKey $older "syncAllNodes") (hasKey $selector "all") (ne $older.syncAllNodes $selector.all) }}
{{- fail "sync.nodes.syncAllNodes and sync.fromHost.nodes.selector.all disagree" }}
{{- end }}
{{- if or $older.syncAllNodes $selector.all }}
{{- if not (include "syncer.finalSwitches" . | fromYaml).nodes }}{{ fail "sync: to show all nodes, also set sync.fromHost.nodes.enabled" }}{{ end }}
- --sync-all-nodes
{{- end }}
{{- with $older.nodeSelector }}
- {{ print "--node-selector=" . | quote }}
{{- end }}
{{- range $key, $value := $selector.labels }}
- {{ printf "--node-selector=%s=%s" $key $value | quote }}
{{- end }}
{{- end }}

{{/* Only flags that change neither the rights that are needed nor the shape of the pod. */}}
{{- define "syncer.extraArguments" -}}
{{- $valued := list "--tls-san" "--tls-lifetime" "--out-kube-config-server" "--node-selector" "--service-cidr" "--coredns-image" "--override-hosts-container-image" "--plugin-timeout" -}}
{{- $plain := list "--allow-privileged-host" "--discard-host-objects" "--discard-virtual-objects" -}}
{{- $open := "" -}}
{{- range .Values.syncer.extraArgs }}
{{- if $open }}
- {{ print $open "=" . | quote }}
{{- $open = "" }}
{{- else if has . $valued }}
{{- $open = . }}
{{- else if or (has . $plain) (has (splitList "=" . | first) $valued) }}
- {{ quote . }}
{{- else }}
{{- fail (printf "syncer.extraArgs cannot have %s; it takes %s" . (concat $valued $plain | join ", ")) }}
{{- end }}
{{- end }}
{{- with $open }}{{ fail (printf "syncer.extraArgs ends with %s, which needs a value" .) }}{{ end }}
{{- end }}
