# The beginnings of the flags on which the syncer relies. The chart and the program both refuse them.
api-server-arg:
- advertise-address
- bind-address
- client-ca-file
- enable-aggregator-routing
- encryption-provider-config
- etcd-cafile
- etcd-certfile
- etcd-keyfile
- etcd-prefix
- etcd-servers
- proxy-client-
- requestheader-
- secure-port
- service-account-key-file
- service-account-signing-
- service-cluster-ip-range
- storage-
- tls-cert-file
- tls-private-key-file
controller-manager-arg:
- kubeconfig
- master
- root-ca-file
- service-account-private-key-file
