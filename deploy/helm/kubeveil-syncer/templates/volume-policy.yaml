{{- include "syncer.translateValues" . -}}
{{- $exemptions := dig "allow" "exemptions" list .Values.config | default list -}}
{{- if and .Values.hostVolumes (not (has "VolumeSelection" $exemptions)) -}}
{{- $name := printf "kubeveil-syncer.%s.%s.volumes" .Release.Namespace .Release.Name -}}
{{- $signature := printf "%s-x-%s" .Release.Namespace .Release.Name -}}
{{- if gt (len $signature) 63 }}{{ $signature = printf "%s-%s" (trunc 52 $signature) (sha256sum $signature | trunc 10) }}{{ end -}}
# The host binds a claim to any free volume of its class, whoever that was meant for. No Role can prevent that.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "syncer.labels" . | nindent 4 }}
  annotations: {{ include "syncer.keep" . | fromYaml | toJson }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [UPDATE]}
  matchConditions:
  # A provisioned volume is born with its claimRef, and one that an admin reserves lacks the annotation.
  - name: by-the-binder
    expression: >-
      object.spec.?claimRef.?namespace.orValue('') == '{{ .Release.Namespace }}'
      && oldObject.spec.?claimRef.?namespace.orValue('') == ''
      && object.metadata.?annotations[?'pv.kubernetes.io/bound-by-controller'].hasValue()
  variables:
  - {name: claim, expression: object.spec.claimRef.name}
  - {name: offer, expression: "object.metadata.?labels[?'vcluster.loft.sh/managed-by'].orValue('')"}
  validations:
  # A name that was shortened does not say which of the namespace's virtual clusters it is from.
  - reason: Forbidden
    message: the volume is not offered to the virtual cluster; offer it with the label vcluster.loft.sh/managed-by={{ $signature }}
    expression: >-
      variables.offer == '{{ $signature }}' || (!variables.claim.endsWith('-x-{{ .Release.Name }}')
        && (!variables.claim.matches('^.{51,52}-[0-9a-f]{10}$') || variables.offer.startsWith('{{ print .Release.Namespace "-x-" | trunc 52 }}')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "syncer.labels" . | nindent 4 }}
  annotations: {{ include "syncer.keep" . | fromYaml | toJson }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
