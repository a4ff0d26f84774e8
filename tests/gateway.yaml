# The configuration of the gateways under test. The tests install the CRDs themselves.
apiVersion: kubeveil.dev/v1alpha1
kind: GatewayConfig
sharedResources:
- group: example.com
  resource: widgets
  namespaceFields:
  - {path: "spec.targets[].namespace", holds: namespace}
  - {path: spec.selector, holds: namespaceSelector}
  - {path: spec.owner, holds: objectReference}
  - {path: "spec.subjects[]", holds: subject}
- group: late.example.com
  resource: gadgets
templates:
  preview: {namePrefix: pr-, maxTTL: 7d, spec: {namespaceLimit: 3}}
  trusted: {spec: {podSecurity: privileged}}
