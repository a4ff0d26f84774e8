# A file for release 0.1.0, with every key of its own. Later releases must accept it.
apiVersion: kubeveil.dev/v1alpha1
kind: SyncerConfig
sync: {ingresses: true, pods: false}
deleteWhenOff: [pods]
plugins: {c: true}
customResources:
- crd: issuers.cert-manager.io
  direction: toHost
  enabled: true
- crd: certificates.cert-manager.io
  direction: toHost
  version: v1
  nameFields:
  - {path: spec.secretName, resource: secrets, comesBack: true}
  - {path: spec.issuerRef.name, resource: issuers.cert-manager.io, exceptKind: ClusterIssuer}
  plainFields: [spec.commonName]
- {crd: widgets.example.com, direction: fromHost, selector: shared=true, namespace: default}
oidc:
- {issuer: "https://a.test", audiences: [a], userClaim: email, groupsClaim: groups}
limits:
  tenant: {requestsPerSecond: 1, inFlight: 2, watches: 3, tunnels: 4}
  connection: {handshakeTimeout: 500ms, maxStreams: 7}
