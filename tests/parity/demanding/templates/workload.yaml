apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      serviceAccountName: operator
      priorityClassName: demanding
      containers: [{name: operator, image: none}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: operator}
spec:
  podSelector: {matchLabels: {app: operator}}
  policyTypes: [Ingress, Egress]
  egress: [{}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quotas}
spec: {hard: {resourcequotas: "5"}}
