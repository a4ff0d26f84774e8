{{/*
Turns vcluster's values into the chart's own, in place, or refuses them. Helm renders the templates in no set order, so
each starts with this.
*/}}
{{- define "syncer.translateValues" -}}
{{- if not (hasKey .Values "isTranslated") -}}
  {{- $table := .Files.Get "files/vcluster.yaml" | fromYaml -}}
  {{- $settled := concat $table.own $table.unneeded -}}
  {{- range $name, $kind := .Files.Get "files/kinds.yaml" | fromYaml -}}
    {{- $settled = append $settled (printf "sync.%s.enabled" $name) -}}
    {{- with $kind.today }}{{ $settled = append $settled (printf "sync.%s.enabled" .) }}{{ end -}}
  {{- end -}}
  {{- $paths := concat $settled (keys $table.moved $table.refused) | join " " | printf " %s " -}}
  {{- $walk := dict "values" .Values "table" $table "settled" $settled "paths" $paths "problems" list -}}

  {{- range $key, $value := deepCopy .Values -}}
    {{- if or (contains (printf " %s " $key) $paths) (contains (printf " %s." $key) $paths) -}}
      {{- include "syncer.translateValue" (list $walk $key $value dict) -}}
    {{- end -}}
  {{- end -}}
  {{- with $walk.problems }}{{ fail (printf "these values cannot be used:\n  %s" (join "\n  " .)) }}{{ end -}}
  {{- $_ := set .Values "isTranslated" true -}}
{{- end -}}
{{- end }}

{{/* It takes the walk, a path, the value there, and what a shorter path has said: a refusal, or `accepted`. */}}
{{- define "syncer.translateValue" -}}
{{- $walk := index . 0 }}{{ $path := index . 1 }}{{ $value := index . 2 -}}
{{- $verdict := get $walk.table.refused $path | default (index . 3) -}}
{{- if has $path $walk.settled }}{{ $verdict = dict "accepted" true }}{{ end -}}
{{- if hasSuffix ".patches" $path }}{{ $verdict = $walk.table.patches }}{{ end -}}

{{- if hasKey $walk.table.moved $path -}}
  {{- if $value }}{{ include "syncer.moveValue" (list $walk.values (get $walk.table.moved $path) $value) }}{{ end -}}
{{- else if and (kindIs "map" $value) (contains (printf " %s." $path) $walk.paths) -}}
  {{- range $key, $inner := $value -}}
    {{- include "syncer.translateValue" (list $walk (printf "%s.%s" $path $key) $inner $verdict) -}}
  {{- end -}}
{{- else if not (or $verdict.accepted (kindIs "invalid" $value)) -}}
  {{- $isHarmless := and $verdict (include "syncer.isIdle" $value) -}}
  {{- if $verdict.only }}{{ $isHarmless = include "syncer.isAmong" (list $value $verdict.only) }}{{ end -}}
  {{- if not $isHarmless -}}
    {{- $advice := $verdict.instead | default "there is no such value" -}}
    {{- $_ := set $walk "problems" (append $walk.problems (printf "%s: %s" $path $advice)) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* It takes all values, a path, and what to put there. A map is merged with the one that is there. */}}
{{- define "syncer.moveValue" -}}
{{- $value := last . }}{{ $path := index . 1 -}}
{{- if eq $path "kubernetesVersion" }}{{ $value = toString $value | regexFind "[0-9]+\\.[0-9]+" }}{{ end -}}
{{- if eq (printf "%s=%v" $path $value) "logFormat=console" }}{{ $value = "text" }}{{ end -}}
{{- if hasSuffix "Rules" $path -}}
  {{- $value = concat (get (first .).policies.networkPolicy (splitList "." $path | last) | default list) $value -}}
{{- end -}}
{{- range splitList "." $path | reverse }}{{ $value = dict . $value }}{{ end -}}
{{- $_ := mergeOverwrite (first .) $value -}}
{{- end }}

{{/* Not empty if a value asks for nothing. */}}
{{- define "syncer.isIdle" -}}
{{- if not (kindIs "map" .) -}}
  {{- if or (empty .) (eq (toString .) "auto") }}idle{{ end -}}
{{- else if and (hasKey . "enabled") (eq (toString .enabled) "false") -}}
  idle
{{- else -}}
  {{- $isIdle := true -}}
  {{- range . }}{{ if not (include "syncer.isIdle" .) }}{{ $isIdle = false }}{{ end }}{{ end -}}
  {{- if $isIdle }}idle{{ end -}}
{{- end -}}
{{- end }}

{{/* Not empty if a value is in a list. As JSON, a number from --set equals one from a file. */}}
{{- define "syncer.isAmong" -}}
{{- $value := first . | toJson -}}
{{- range last . }}{{ if eq (toJson .) $value }}among{{ end }}{{ end -}}
{{- end }}
