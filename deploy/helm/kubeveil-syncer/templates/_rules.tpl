{{/* The rights that follow from the values. It takes the root context, and "rules" or "clusterRules". */}}
{{- define "syncer.rules" -}}
{{- $root := first . }}{{ $scope := last . }}{{ $values := $root.Values }}
{{- $on := include "syncer.finalSwitches" $root | fromYaml }}
{{- $cleanup := list "get" "list" "watch" "delete" }}

{{- range $name, $kind := $root.Files.Get "files/kinds.yaml" | fromYaml }}
{{- range get $kind $scope | default list }}
{{- if get $on $name }}
- {{ toJson . }}
{{- /* The file switches kinds off in a running syncer, which then removes their copies. */}}
{{- else if and (hasKey (default dict $values.config.sync) $name) (has "watch" .verbs) (has "delete" .verbs) }}
- {{ set . "verbs" $cleanup | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{- range $values.config.customResources }}
{{- $parts := splitn "." 2 .crd }}
{{- $toHost := eq .direction "toHost" }}
{{- $enabled := dig "enabled" true . }}
{{- $verbs := ternary (ternary (concat $cleanup (list "create" "update")) $cleanup $enabled) (list "list" "watch") $toHost }}
{{- if eq $scope (ternary "rules" "clusterRules" (or $toHost (hasKey . "namespace"))) }}
- {apiGroups: [{{ quote $parts._1 }}], resources: [{{ quote $parts._0 }}], verbs: {{ toJson $verbs }}}
{{- end }}
{{- if eq $scope "clusterRules" }}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [{{ quote .crd }}], verbs: [get, list, watch]}
{{- end }}
{{- /* A look at what its fields name, synced or not. */}}
{{- range .nameFields }}
{{- $named := splitn "." 2 .resource }}
{{- if eq $scope "rules" }}
- {apiGroups: [{{ $named._1 | default "" | quote }}], resources: [{{ quote $named._0 }}], verbs: [get, list, watch{{ if .comesBack }}, update, delete{{ end }}]}
{{- else if $named._1 }}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [{{ quote .resource }}], verbs: [get]}
{{- end }}
{{- end }}
{{- end }}

{{- range $values.plugins }}
{{- range get . $scope | default list }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- if and (eq $scope "clusterRules") $values.hostVolumes $on.persistentvolumeclaims }}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
{{- end }}
{{- if and (eq $scope "rules") (not $values.keepOnUninstall) }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $root.Release.Name }}-config], verbs: [get]}
{{- end }}
{{- if and (eq $scope "clusterRules") (not $values.serviceCIDR) }}
- {apiGroups: [networking.k8s.io], resources: [servicecidrs], resourceNames: [kubernetes], verbs: [get]}
{{- end }}
{{- end }}
