# docs/install.md explains each value. An unknown one is an error.

image:
  repository: kubeveil
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

service:
  type: ClusterIP
  port: 443
  # 0 lets the cluster pick one.
  nodePort: 0
  annotations: {}
  loadBalancerClass: ""
  loadBalancerSourceRanges: []

# Further names and addresses for the certificate. The Service's own are covered without this.
tlsSANs: []
# The URL in kubeconfigs. By default: the load balancer, or else the first of tlsSANs, or else the Service's name.
publicURL: ""
# Secrets of the type kubernetes.io/tls, in the release's namespace, in place of what the gateway generates.
tls:
  servingSecret: ""
  caSecret: ""

# Tenants' pods see their virtual namespace, their own DNS names, and the gateway as their API server.
podView:
  enabled: true
  # Pods with a subdomain pull this, with their own pull secrets. By default it is the gateway's image.
  hostsImage: ""
webhook:
  # The gateway's base URL, for a host whose API server cannot dial a Service.
  url: ""

# - name: acme
#   spec: {namespaceLimit: 20}
tenants: []

# The configuration file, without apiVersion and kind. Running replicas follow its changes.
config: {}

logLevel: info
logFormat: json
auditLog: false

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s

# "[::]" on a cluster whose pods have IPv6 addresses.
listenAddress: 0.0.0.0
# A replica that is told to stop goes on serving for this long, until no node sends it connections any more.
shutdownDelaySeconds: 5
# At least shutdownDelaySeconds and the configuration's drainTimeout together.
terminationGracePeriodSeconds: 40

# The gateway reads its memory limit, and keeps tenants' requests within half of it.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
env: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# An upgrade stops in the init container, whose log lists what safer defaults would cut off. This lets it go on.
acceptNewDefaults: false
