# A Tenant as release 0.1.0 stores it, with every field. Later releases must read it whole.
apiVersion: kubeveil.dev/v1alpha1
kind: Tenant
metadata: {name: acme, uid: "1", finalizers: [kubeveil.dev/namespaces]}
spec:
  access: [{role: view, users: [ann], groups: [devs], serviceAccounts: [{namespace: ci, name: deployer}]}]
  namespaceLimit: 5
  podSecurity: restricted
  namespaceQuota: {pods: 10}
  quota: {requests.memory: 4Gi}
  containerDefaults: {requests: {cpu: 100m}, limits: {memory: 512Mi}}
  allow:
    ingressHosts: ["*.acme.test"]
    serviceTypes: [NodePort]
    priorityClasses: [batch]
    tolerations: [gpu]
    namespaceLabels: [istio-injection]
    exemptions: [AnyEgress, CustomEndpoints, ExternalIPs, NodeName, VolumeSelection]
  podView: false
  template: preview
  owner: ci
  expiresAt: "2027-01-02T00:00:00Z"
  suspended: true
  protected: true
status:
  admittedUid: "1"
  namespaces: 2
  bindingsSuspended: true
  revocations: {ann: "2027-01-01T00:00:00.000001Z"}
  conditions: [{type: Ready, status: "False", reason: Suspended, message: "", lastTransitionTime: "2027-01-01T00:00:00Z"}]
  quota:
    used: {requests.memory: 1Gi}
    counts: 3
    reserved: [{uid: "2", after: "7", amounts: {requests.memory: 1Gi}, since: "2027-01-01T00:00:00Z", stored: true}]
