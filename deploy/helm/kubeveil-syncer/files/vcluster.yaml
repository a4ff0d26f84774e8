# What becomes of each of vcluster's values. A path covers all that is below it, unless a longer one is listed.

# These work as they are, as do the switches in kinds.yaml.
own:
- controlPlane.distro.k8s.apiServer.extraArgs
- controlPlane.distro.k8s.controllerManager.extraArgs
- controlPlane.ingress
- controlPlane.proxy.extraSANs
- controlPlane.service.labels
- controlPlane.statefulSet.annotations
- controlPlane.statefulSet.env
- controlPlane.statefulSet.labels
- controlPlane.statefulSet.persistence.addVolumeMounts
- controlPlane.statefulSet.persistence.addVolumes
- controlPlane.statefulSet.scheduling.topologySpreadConstraints
- controlPlane.statefulSet.security.containerSecurityContext.runAsGroup
- controlPlane.statefulSet.security.containerSecurityContext.runAsUser
- controlPlane.statefulSet.security.podSecurityContext
- experimental.deploy.vcluster.manifests
- experimental.deploy.vcluster.manifestsTemplate
- exportKubeConfig.additionalSecrets
- exportKubeConfig.context
- exportKubeConfig.secret
- exportKubeConfig.server
- networking.replicateServices.fromHost
- policies.limitRange.default
- policies.limitRange.defaultRequest
- policies.limitRange.enabled
- policies.limitRange.max
- policies.limitRange.min
- policies.networkPolicy.allowedNamespaces
- policies.networkPolicy.enabled
- policies.networkPolicy.extraControlPlaneRules
- policies.networkPolicy.extraWorkloadRules
- policies.networkPolicy.hostAPI
- policies.networkPolicy.ingressCIDRs
- policies.resourceQuota.enabled
- policies.resourceQuota.quota
- policies.resourceQuota.scopeSelector
- policies.resourceQuota.scopes
- sync.fromHost.configMaps.enabled
- sync.fromHost.configMaps.mappings
- sync.fromHost.nodes.selector
- sync.fromHost.secrets.enabled
- sync.fromHost.secrets.mappings
- sync.nodes.nodeSelector
- sync.nodes.syncAllNodes
- sync.toHost.pods.enforceTolerations
- syncer.extraArgs

# These set the chart's own value, and win over it unless they are empty. Rules add to its own.
moved:
  controlPlane.advanced.serviceAccount.imagePullSecrets: imagePullSecrets
  controlPlane.backingStore.etcd.deploy.statefulSet.persistence.volumeClaim.size: persistence.size
  controlPlane.backingStore.etcd.deploy.statefulSet.persistence.volumeClaim.storageClass: persistence.storageClass
  controlPlane.coredns.deployment.image: corednsImage
  controlPlane.distro.k8s.image.tag: kubernetesVersion
  controlPlane.distro.k8s.version: kubernetesVersion
  controlPlane.service.annotations: service.annotations
  controlPlane.service.httpsNodePort: service.nodePort
  controlPlane.service.spec.externalTrafficPolicy: service.externalTrafficPolicy
  controlPlane.service.spec.loadBalancerClass: service.loadBalancerClass
  controlPlane.service.spec.loadBalancerIP: service.loadBalancerIP
  controlPlane.service.spec.loadBalancerSourceRanges: service.loadBalancerSourceRanges
  controlPlane.service.spec.type: service.type
  controlPlane.serviceMonitor.enabled: podMonitor.enabled
  controlPlane.serviceMonitor.labels: podMonitor.labels
  controlPlane.statefulSet.highAvailability.replicas: replicas
  controlPlane.statefulSet.imagePullPolicy: image.pullPolicy
  controlPlane.statefulSet.persistence.volumeClaim.size: persistence.size
  controlPlane.statefulSet.persistence.volumeClaim.storageClass: persistence.storageClass
  controlPlane.statefulSet.pods.annotations: podAnnotations
  controlPlane.statefulSet.pods.labels: podLabels
  controlPlane.statefulSet.resources: resources
  controlPlane.statefulSet.scheduling.affinity: affinity
  controlPlane.statefulSet.scheduling.nodeSelector: nodeSelector
  controlPlane.statefulSet.scheduling.priorityClassName: priorityClassName
  controlPlane.statefulSet.scheduling.tolerations: tolerations
  logging.encoding: logFormat
  networking.serviceCIDR: serviceCIDR
  policies.networkPolicy.controlPlane.egress: policies.networkPolicy.extraControlPlaneRules
  policies.networkPolicy.workload.egress: policies.networkPolicy.extraWorkloadRules
  policies.podSecurityStandard: podSecurity

# These ask for what the syncer always does, or tune a part of vcluster that it has no need of.
unneeded:
- controlPlane.advanced.cloudControllerManager
- controlPlane.advanced.headlessService
- controlPlane.advanced.konnectivity
- controlPlane.advanced.podDisruptionBudget
- controlPlane.advanced.workloadServiceAccount.enabled
- controlPlane.backingStore.database.embedded
- controlPlane.backingStore.etcd.deploy
- controlPlane.backingStore.etcd.embedded
- controlPlane.distro.k8s.enabled
- controlPlane.distro.k8s.image.registry
- controlPlane.distro.k8s.image.repository
- controlPlane.distro.k8s.imagePullPolicy
- controlPlane.distro.k8s.resources
- controlPlane.distro.k8s.securityContext
- controlPlane.service.kubeletNodePort
- controlPlane.standalone.dataDir
- controlPlane.standalone.joinNode
- controlPlane.statefulSet.enableServiceLinks
- controlPlane.statefulSet.highAvailability
- controlPlane.statefulSet.persistence.binariesVolume
- controlPlane.statefulSet.probes
- controlPlane.statefulSet.scheduling.podManagementPolicy
- controlPlane.statefulSet.security
- deploy.cni
- deploy.kubeProxy
- deploy.localPathProvisioner
- deploy.metricsServer
- experimental.docker
- experimental.syncSettings.setOwner
- integrations.metricsServer
- networking.advanced.proxyKubelets
- networking.podCIDR
- policies.networkPolicy.fallbackDns
- sync.fromHost.nodes.clearImageStatus
- sync.toHost.pods.rewriteHosts.initContainer.resources
- sync.toHost.pods.useSecretsForSATokens
- telemetry

# These are accepted while they are off, empty or `auto`, or with `only` at one of those values. Otherwise the release
# is refused, with what to do `instead`.
refused:
  controlPlane.advanced.defaultImageRegistry: {instead: "set image.repository, corednsImage and hostsImage"}
  controlPlane.advanced.globalMetadata: &metadata {instead: "add labels and annotations with Helm's --post-renderer"}
  controlPlane.advanced.kubeVip: &privateNodes {instead: "pods run on the host's nodes; pick some with sync.fromHost.nodes.selector.labels"}
  controlPlane.advanced.registry: {instead: "run a registry on the host"}
  controlPlane.advanced.serviceAccount: &account {instead: "the chart makes the account NAME; change it with Helm's --post-renderer"}
  controlPlane.advanced.serviceAccount.enabled: {<<: *account, only: [true]}
  controlPlane.advanced.virtualScheduler: &scheduler {instead: "the host's scheduler places the pods; give them a schedulerName of the host's"}
  controlPlane.advanced.workloadServiceAccount: {instead: "switch sync.toHost.serviceAccounts on, or change the namespace's account default"}
  controlPlane.backingStore.database.external: &etcd {instead: "set etcd.servers and etcd.tlsSecret, for an external etcd"}
  controlPlane.backingStore.etcd.deploy.statefulSet.extraArgs: *etcd
  controlPlane.backingStore.etcd.deploy.statefulSet.highAvailability.replicas: {<<: *etcd, only: [1]}
  controlPlane.backingStore.etcd.embedded.extraArgs: *etcd
  controlPlane.backingStore.etcd.external: *etcd
  controlPlane.coredns: &dns {instead: "edit kube-system/coredns inside, and label that Deployment kubeveil.dev/own-dns=true"}
  controlPlane.coredns.deployment.replicas: {instead: "scale the Deployment kube-system/coredns inside", only: [1]}
  controlPlane.coredns.deployment.resources:
    <<: *dns
    only: [{limits: {cpu: 1000m, memory: 170Mi}, requests: {cpu: 20m, memory: 64Mi}}]
  controlPlane.coredns.deployment.topologySpreadConstraints:
    <<: *dns
    only:
    - []
    - [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {k8s-app: vcluster-kube-dns}}}]
  controlPlane.coredns.enabled: {<<: *dns, only: [true]}
  controlPlane.coredns.overwriteConfig: {instead: "put the ConfigMap kube-system/coredns into experimental.deploy.vcluster.manifests"}
  controlPlane.coredns.service.spec.type: {<<: *dns, only: [ClusterIP]}
  controlPlane.distro: {instead: "the syncer runs Kubernetes itself; set kubernetesVersion"}
  controlPlane.distro.k8s: &programs {instead: "the chart's image has the programs; set kubernetesVersion, or their extraArgs"}
  controlPlane.distro.k8s.apiServer.enabled: {<<: *programs, only: [true]}
  controlPlane.distro.k8s.controllerManager.enabled: {<<: *programs, only: [true]}
  controlPlane.distro.k8s.scheduler: *scheduler
  controlPlane.endpoint: {instead: "set exportKubeConfig.server"}
  controlPlane.hostPathMapper: {instead: "collect the logs on the host, whose pods have the virtual names in annotations"}
  controlPlane.proxy.bindAddress: {instead: "set listenAddress", only: [0.0.0.0]}
  controlPlane.proxy.port: {instead: "the port is 8443; set service.nodePort for one outside", only: [8443]}
  controlPlane.service: &service {instead: "the chart makes the Service NAME, which owns the cluster; see the values under service"}
  controlPlane.service.enabled: {<<: *service, only: [true]}
  controlPlane.serviceMonitor.annotations: *metadata
  controlPlane.standalone: {instead: "the syncer needs a host cluster"}
  controlPlane.statefulSet: {instead: "set syncer.extraArgs or plugins, or change the pod with Helm's --post-renderer"}
  controlPlane.statefulSet.image: &image {instead: "that is vcluster's image; set image.repository and image.tag"}
  controlPlane.statefulSet.image.registry: {<<: *image, only: [ghcr.io]}
  controlPlane.statefulSet.image.repository: {<<: *image, only: [loft-sh/vcluster-pro, loft-sh/vcluster-oss]}
  controlPlane.statefulSet.persistence: &volume {instead: "the chart has one claim; set persistence.size and persistence.storageClass, or etcd.servers"}
  controlPlane.statefulSet.persistence.volumeClaim.accessModes: {<<: *volume, only: [[ReadWriteOnce]]}
  controlPlane.statefulSet.persistence.volumeClaim.enabled: {<<: *volume, only: [auto, true]}
  controlPlane.statefulSet.persistence.volumeClaim.retentionPolicy: {instead: "set keepOnUninstall=false, which also deletes the tenant's claims", only: [Retain]}
  controlPlane.tlsRoute: {instead: "make a TLSRoute to the Service NAME, and set exportKubeConfig.server"}
  coredns: {instead: "that is the spelling of 0.19; see controlPlane.coredns"}
  deletion: {instead: "run `kubeveil-syncer delete` on a schedule"}
  deploy: &helm {instead: "run `kubeveil-syncer connect NAME -- helm install`, or set experimental.deploy.vcluster.manifests"}
  experimental: {instead: "see config.customResources and plugins"}
  experimental.deploy.host: {instead: "apply them to the host beside this release"}
  experimental.deploy.vcluster.helm: *helm
  experimental.multiNamespaceMode: &namespaces {instead: "the syncer uses one host namespace; the gateway gives a tenant many"}
  exportKubeConfig.insecure: {instead: "name the host in controlPlane.proxy.extraSANs, or bring a certificate with tls.servingSecret"}
  exportKubeConfig.serviceAccount: {instead: "run `kubeveil-syncer kubeconfig --user`"}
  external: &platform {instead: "the syncer joins no platform"}
  ingress: {instead: "that is the spelling of 0.19; set controlPlane.ingress"}
  init: {instead: "that is the spelling of 0.19; set experimental.deploy.vcluster.manifests"}
  integrations: &custom {instead: "list its resources in config.customResources"}
  isolation: {instead: "that is the spelling of 0.19; set policies and podSecurity"}
  logging.file: {instead: "the syncer logs to its standard error"}
  mapServices: {instead: "that is the spelling of 0.19; set networking.replicateServices.fromHost"}
  networking.advanced.clusterDomain: {instead: "the domain is cluster.local", only: [cluster.local]}
  networking.advanced.fallbackHostCluster: &hostServices {instead: "name the host's Services in networking.replicateServices.fromHost"}
  networking.replicateServices.toHost: {instead: "every Service is on the host already; `kubeveil-syncer host-name` prints its name there"}
  networking.resolveDNS: *hostServices
  platform: *platform
  plugin: {instead: "set plugins.NAME.image, for a sidecar"}
  policies.centralAdmission: {instead: "have the host's admission judge the copies, or use plugins"}
  policies.limitRange.annotations: *metadata
  policies.limitRange.labels: *metadata
  policies.networkPolicy.annotations: *metadata
  policies.networkPolicy.controlPlane.ingress: {instead: "the API's port is open already; add a NetworkPolicy for more"}
  policies.networkPolicy.labels: *metadata
  policies.networkPolicy.outgoingConnections: {instead: "public addresses are open; name private ones in config.allow.egressCIDRs"}
  policies.networkPolicy.workload.ingress: {instead: "set policies.networkPolicy.allowedNamespaces or ingressCIDRs"}
  policies.networkPolicy.workload.publicEgress:
    instead: "public addresses are open, and only a policy of the host's can close them; name private ones in config.allow.egressCIDRs"
    only:
    - {enabled: true}
    - {enabled: true, cidr: 0.0.0.0/0, except: [100.64.0.0/10, 127.0.0.0/8, 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]}
  policies.resourceQuota.annotations: *metadata
  policies.resourceQuota.labels: *metadata
  privateNodes: *privateNodes
  pro: *platform
  rbac: &rights {instead: "the rights follow from what is synced; add more with plugins.NAME.rules, or a Role of your own"}
  rbac.clusterRole.enabled: {instead: "to need no ClusterRole, set serviceCIDR and hostVolumes=false", only: [auto, true]}
  rbac.role.enabled: {<<: *rights, only: [true]}
  sleep: &sleep {instead: "run `kubeveil-syncer pause` and `resume` on a schedule"}
  sleepMode: *sleep
  snapshots: {instead: "run `kubeveil-syncer snapshot save` on a schedule"}
  storage: {instead: "that is the spelling of 0.19; set persistence.size and persistence.storageClass"}
  sync.fromHost.csiDrivers: *scheduler
  sync.fromHost.csiNodes: *scheduler
  sync.fromHost.csiStorageCapacities: *scheduler
  sync.fromHost.customResources: *custom
  sync.fromHost.deviceClasses: &devices {instead: "the syncer does not sync this kind; ask for devices as a container's resources"}
  sync.fromHost.gatewayClasses: *custom
  sync.fromHost.gateways: *custom
  sync.fromHost.ingressClasses.selector: &selector {instead: "all of the host's are shown"}
  sync.fromHost.nodes.syncBackChanges: {instead: "a tenant cannot change the host's nodes"}
  sync.fromHost.priorityClasses: {instead: "name the host's in config.allow.priorityClasses, and add them by experimental.deploy.vcluster.manifests"}
  sync.fromHost.runtimeClasses.selector: *selector
  sync.fromHost.storageClasses.selector: *selector
  sync.fromHost.volumeSnapshotClasses: *custom
  sync.toHost.configMaps.all: &forceSync {instead: "annotate those that no pod uses with vcluster.loft.sh/force-sync=true"}
  sync.toHost.customResources: *custom
  sync.toHost.endpointSlices.enabled: {instead: "sync.toHost.endpoints covers both kinds", only: [true]}
  sync.toHost.gatewayApi: *custom
  sync.toHost.namespaces: *namespaces
  sync.toHost.pods.hybridScheduling: *scheduler
  sync.toHost.pods.priorityClassName: &hook {instead: "change the copies with a hook in plugins, or with the host's admission"}
  sync.toHost.pods.rewriteHosts.enabled: {instead: "/etc/hosts is written only for pods that have a subdomain", only: [true]}
  sync.toHost.pods.rewriteHosts.initContainer.image:
    instead: set hostsImage
    only: ["library/alpine:3.20", {registry: mirror.gcr.io, repository: library/alpine, tag: "3.20"}]
  sync.toHost.pods.runtimeClassName: *hook
  sync.toHost.pods.translateImage: *hook
  sync.toHost.resourceClaimTemplates: *devices
  sync.toHost.resourceClaims: *devices
  sync.toHost.secrets.all: *forceSync
  sync.toHost.volumeSnapshotContents: *custom
  sync.toHost.volumeSnapshots: *custom
  vcluster: {instead: "that is the spelling of 0.19; set kubernetesVersion"}

# For the key `patches`, which every kind has.
patches: *hook
