{{if .Image -}}
---
apiVersion: v1
kind: Service
metadata: {name: messaging-operator, namespace: messaging-system}
spec:
  selector: {app.kubernetes.io/name: messaging-operator}
  ports:
  - {port: 443, targetPort: webhooks}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: messaging-operator, namespace: messaging-system}
spec:
  # Each replica would put a CA of its own in the `caBundle`.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: messaging-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: messaging-operator}
    spec:
      serviceAccountName: messaging-operator
      terminationGracePeriodSeconds: 1
      containers:
      - name: operator
        image: "{{.Image}}"
        args: [run, "--schema={{.Schema}}", "--admission={{.Admission}}", "--port={{.Port}}", "--image={{.Image}}"]
        ports:
        - {name: webhooks, containerPort: {{.Port}}}
        # The port opens once the `caBundle` is in place.
        readinessProbe:
          tcpSocket: {port: webhooks}
          periodSeconds: 3
          timeoutSeconds: 10
{{end -}}
