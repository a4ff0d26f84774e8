apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: jars.demanding.test}
spec:
  group: demanding.test
  scope: Namespaced
  names: {kind: Jar, plural: jars}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
