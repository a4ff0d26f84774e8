# Objects that neither program lets a tenant create, with what the refusal names, and an `allow` under which all pass.
allow:
  csiDrivers: [files.example.com]
  exemptions: [CustomEndpoints, ExternalIPs, NodeName, VolumeSelection]
  ingressHosts: ["*.shop.example"]
  ingressSnippets: [haproxy.org/backend-config-snippet]
  serviceTypes: [NodePort]
  volumeTypes: [nfs]
cases:
- path: api/v1/pods
  cause: exemption NodeName
  object: {kind: Pod, spec: {nodeName: node-1, containers: &app [{name: app, image: app}]}}
- path: api/v1/pods
  cause: allow.volumeTypes
  object: {kind: Pod, spec: {volumes: [{name: v, nfs: {server: files.example, path: /}}], containers: *app}}
- path: api/v1/pods
  cause: allow.csiDrivers
  object: {kind: Pod, spec: {volumes: [{name: v, csi: {driver: files.example.com}}], containers: *app}}
- path: api/v1/persistentvolumeclaims
  cause: exemption VolumeSelection
  object: {kind: PersistentVolumeClaim, spec: {volumeName: theirs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
- path: api/v1/services
  cause: allow.serviceTypes
  object: {kind: Service, spec: {type: NodePort, ports: [{port: 80}]}}
- path: api/v1/services
  cause: exemption ExternalIPs
  object: {kind: Service, spec: {externalIPs: [192.0.2.1], ports: [{port: 80}]}}
- path: api/v1/services
  cause: allow.ingressSnippets
  object: {kind: Service, metadata: {annotations: {haproxy.org/backend-config-snippet: a}}, spec: {ports: [{port: 80}]}}
- path: apis/discovery.k8s.io/v1/endpointslices
  cause: exemption CustomEndpoints
  object: {kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}]}
- path: apis/networking.k8s.io/v1/ingresses
  cause: allow.ingressHosts
  object: {kind: Ingress, spec: {rules: [{host: www.shop.example}]}}
- path: apis/networking.k8s.io/v1/ingresses
  cause: allow.ingressHosts
  object:
    kind: Ingress
    metadata: {annotations: {nginx.ingress.kubernetes.io/server-alias: "a.shop.example, b.shop.example"}}
    spec: {rules: [{host: c.shop.example}]}
