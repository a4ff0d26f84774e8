# A file for release 0.1.0, with every key. Later releases must accept it. The test fills in CA.
apiVersion: kubeveil.dev/v1alpha1
kind: GatewayConfig
sharedResources:
- group: example.com
  resource: widgets
  namespaceFields:
  - {path: "spec.targets[].namespace", holds: namespace}
  - {path: spec.selector, holds: namespaceSelector}
  - {path: spec.source, holds: objectReference}
  - {path: spec.runAs, holds: subject}
readNodes: true
reservedNamespaceKeys: [tier]
network: {allowedNamespaces: [edge], blockedCIDRs: [192.0.2.0/24]}
dns: {sharedServices: [edge/cache, "monitoring/*"]}
templates:
  preview: {namePrefix: pr-, maxTTL: 72h, spec: {namespaceLimit: 5}}
oidc:
- {issuer: "https://a.test", audiences: [a], tenant: acme, certificateAuthority: CA}
- {issuer: "https://b.test", audiences: [b], tenantClaim: team, userClaim: email, groupsClaim: groups}
frontProxy: {certificateAuthority: CA, allowedNames: [edge], tenantExtraKey: team}
limits:
  tenant: {requestsPerSecond: 1, inFlight: 2, watches: 3, tunnels: 4}
  unsharedWatches: 5
  connection:
    handshakeTimeout: 500ms
    headerTimeout: 2s
    bodyTimeout: 3m
    responseTimeout: 1h
    drainTimeout: 1m 5s
    maxBodyBytes: 6
    maxStreams: 7
    maxPendingResets: 8
