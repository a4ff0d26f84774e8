{{- include "syncer.translateValues" . -}}
{{- if include "syncer.isLimited" (list . "resourceQuota") }}
{{- $quota := .Values.policies.resourceQuota }}
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "syncer.metadata" . | nindent 2 }}
spec:
  hard:
    {{- range $resource, $amount := $quota.quota }}
    {{ quote $resource }}: {{ toJson $amount | trimAll "\"" | quote }}
    {{- end }}
  {{- with $quota.scopes }}
  scopes: {{ toJson . }}
  {{- end }}
  {{- with dig "scopeSelector" "matchExpressions" list $quota }}
  scopeSelector: {matchExpressions: {{ toJson . }}}
  {{- end }}
{{- end }}
{{- if include "syncer.isLimited" (list . "limitRange") }}
---
apiVersion: v1
kind: LimitRange
metadata: {{- include "syncer.metadata" . | nindent 2 }}
spec:
  limits:
  - type: Container
    {{- range $bound, $amounts := pick .Values.policies.limitRange "default" "defaultRequest" "min" "max" }}
    {{ $bound }}:
      {{- range $resource, $amount := $amounts }}
      {{ quote $resource }}: {{ toJson $amount | trimAll "\"" | quote }}
      {{- end }}
    {{- end }}
{{- end }}
