# docs/install.md explains each value. An unknown one is an error. files/vcluster.yaml says what becomes of vcluster's.
# The virtual cluster has the release's name, and its pods run in the release's namespace.

# The image is REPOSITORY:TAG-k8sVERSION.
image:
  repository: kubeveil-syncer
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []
kubernetesVersion: "1.34"

# vcluster's switches, in either spelling. files/kinds.yaml lists them.
#   toHost: {ingresses: {enabled: true}}
#   fromHost: {nodes: {enabled: true, selector: {all: true}}}
sync: {}
# The configuration file, without apiVersion and kind.
config: {}

# NAME: {image: IMAGE}, with env, args, resources, rules and clusterRules as needed.
plugins: {}

# The level that the namespace gets: baseline or restricted. With `unmanaged`, label it yourself.
podSecurity: baseline
# vcluster's spelling. The quota and the limit range hold for the whole namespace, the control plane included.
policies:
  networkPolicy:
    enabled: true
    # Host namespaces that may talk with the tenant's pods, such as the ingress controller's.
    allowedNamespaces: []
    # Who else may connect to them, as through a load balancer.
    ingressCIDRs: []
    # Where the control plane may call the host's API server and OIDC issuers. With no ranges, these ports anywhere.
    hostAPI: {cidrs: [], ports: [443, 6443]}
    # Further egress rules.
    extraControlPlaneRules: []
    extraWorkloadRules: []
  resourceQuota:
    # With `auto`, it is on if the limit range is, and the other way round.
    enabled: auto
    quota:
      requests.cpu: 10
      requests.memory: 20Gi
      requests.storage: 100Gi
      limits.cpu: 20
      limits.memory: 40Gi
      count/configmaps: 100
      count/persistentvolumeclaims: 20
      count/pods: 20
      count/secrets: 100
      count/services: 20
  limitRange:
    enabled: auto
    default: {cpu: "1", memory: 512Mi}
    defaultRequest: {cpu: 100m, memory: 128Mi}
# Two cluster-scoped things: a policy that keeps the tenant's claims off the host's static volumes, and the right to
# read a volume's reclaim policy.
hostVolumes: true

# The host's range of Service addresses. By default the syncer asks the host.
serviceCIDR: ""

controlPlane:
  proxy:
    extraSANs: []
  # The ingress controller must pass TLS through, or clients' certificates do not arrive.
  ingress:
    enabled: false
    host: ""
    pathType: ImplementationSpecific
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: HTTPS
      nginx.ingress.kubernetes.io/ssl-passthrough: "true"
      nginx.ingress.kubernetes.io/ssl-redirect: "true"
    # Further fields, such as ingressClassName.
    spec: {}
exportKubeConfig:
  server: ""
  context: ""
  # Each has a name, and any of namespace, server and context.
  additionalSecrets: []
# replicateServices: {fromHost: [{from: NAMESPACE/NAME, to: NAMESPACE/NAME}]}
networking: {}
# deploy: {vcluster: {manifests: YAML}}
experimental: {}
# Secrets of the type kubernetes.io/tls, in the release's namespace: a certificate for public names, and the CA.
tls:
  servingSecret: ""
  caSecret: ""
syncer:
  extraArgs: []
corednsImage: ""
hostsImage: ""

service:
  type: ClusterIP
  # 0 lets the cluster pick one.
  nodePort: 0
  annotations: {}

persistence:
  size: 5Gi
  # Empty for the host's default.
  storageClass: ""
# Whether the volume, the keys, and the tenant's pods and claims outlive `helm uninstall`.
keepOnUninstall: true

# More than one needs an external etcd.
replicas: 1
etcd:
  servers: []
  # A Secret with ca.crt, tls.crt and tls.key.
  tlsSecret: ""
  prefix: ""

logLevel: info
logFormat: json
auditLog: false

podMonitor:
  enabled: false
  labels: {}
  interval: 30s

# "[::]" on a cluster whose pods have IPv6 addresses.
listenAddress: 0.0.0.0

# For the syncer together with its etcd, API server and controller-manager.
resources:
  requests: {cpu: 200m, memory: 512Mi}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
