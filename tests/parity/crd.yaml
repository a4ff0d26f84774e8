# GROUP is filled in by `crds` in helpers.sh.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.GROUP
  labels: {case: GROUP, app.kubernetes.io/part-of: parity}
  annotations: {example.com/note: first}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Pool, plural: pools, shortNames: [plSHORT], categories: [catSHORT]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.selector}
    additionalPrinterColumns:
    - {name: Size, type: integer, jsonPath: .spec.size}
    - {name: Colour, type: string, jsonPath: .spec.colour, priority: 1}
    selectableFields: [{jsonPath: .spec.colour}]
    schema:
      openAPIV3Schema:
        description: A pool of workers.
        type: object
        x-kubernetes-validations:
        - {rule: "self.apiVersion == 'GROUP/v1'", message: wrong apiVersion}
        properties:
          apiVersion: {type: string, enum: [GROUP/v1], pattern: ^p.*/v1$}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            x-kubernetes-validations: [{rule: self.size <= 9, message: too large}]
            properties:
              size: {type: integer, default: 1, description: How many workers it has.}
              colour: {type: string, enum: [red, blue]}
              peer: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            properties: {size: {type: integer}, selector: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.GROUP
  labels: {case: GROUP}
spec:
  group: GROUP
  scope: Cluster
  names: {kind: Site, plural: sites}
  versions:
  - {name: v1, served: true, storage: true, schema: &open {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {name: v1beta1, served: true, storage: false, deprecated: true, schema: *open}
