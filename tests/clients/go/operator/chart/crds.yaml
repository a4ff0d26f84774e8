{{- define "medium" -}}
{{if eq .Schema "memory"}}{type: string, enum: [heap, tmpfs], default: heap}
{{- else}}{type: string, enum: [ssd, hdd], default: ssd}{{end}}
{{- end}}

{{- define "own field" -}}
{{if eq .Schema "memory"}}eviction: {type: string, enum: [oldest, newest]}
{{- else}}fsync: {type: boolean}{{end}}
{{- end}}

{{- define "conditions" -}}
{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [type],
                items: {type: object, required: [type], x-kubernetes-preserve-unknown-fields: true, properties: {type: {type: string}}}}
{{- end -}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.messaging.example.org
  labels: {app.kubernetes.io/name: messaging-operator}
  annotations: {messaging.example.org/schema: {{.Schema}}}
spec:
  group: messaging.example.org
  scope: Namespaced
  names: {kind: Queue, plural: queues, shortNames: [mq], categories: [messaging]}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {{.ClientConfig "/convert"}}
  versions:
  - name: v1
    served: true
    storage: {{eq .Schema "memory"}}
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.selector}
    additionalPrinterColumns:
    - {name: Replicas, type: integer, jsonPath: .spec.replicas}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              replicas: {type: integer, minimum: 0, default: 0}
              retention:
                type: object
                properties:
                  seconds: {type: integer}
                x-kubernetes-validations:
                {{- if eq .Schema "memory"}}
                - {rule: self.seconds <= 3600, message: memory keeps messages for an hour at most}
                {{- else}}
                - {rule: self.seconds >= 60, message: a disk keeps messages for a minute at least}
                {{- end}}
              medium: {{template "medium" .}}
              {{template "own field" .}}
          status:
            type: object
            properties:
              replicas: {type: integer}
              selector: {type: string}
              conditions: {{template "conditions"}}
  - name: v1beta1
    served: true
    # With `disk`, all that the operator itself reads and writes is converted too.
    storage: {{eq .Schema "disk"}}
    deprecated: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.workers, statusReplicasPath: .status.workers, labelSelectorPath: .status.selector}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              workers: {type: integer, minimum: 0, default: 0}
              keepFor: {type: string, pattern: "^[0-9]+s$"}
              medium: {{template "medium" .}}
              {{template "own field" .}}
          status:
            type: object
            properties:
              workers: {type: integer}
              selector: {type: string}
              conditions: {{template "conditions"}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: brokers.messaging.example.org
  labels: {app.kubernetes.io/name: messaging-operator}
spec:
  group: messaging.example.org
  scope: Cluster
  names: {kind: Broker, plural: brokers, categories: [messaging]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              namespaces: {type: array, items: {type: string}}
              medium: {{template "medium" .}}
          status:
            type: object
            properties:
              queues: {type: array, items: {type: string}}
              conditions: {{template "conditions"}}
