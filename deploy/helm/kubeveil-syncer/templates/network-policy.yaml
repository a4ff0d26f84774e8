# The tenant's pods share this namespace. They may reach the virtual API, and not the metrics or a plugin.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "syncer.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "syncer.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 8443}]
  - ports: [{port: 8080}]
    from:
    - namespaceSelector: {}
      podSelector:
        matchExpressions: [{key: vcluster.loft.sh/managed-by, operator: DoesNotExist}]
