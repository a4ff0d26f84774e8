{{- if .Values.podView.enabled -}}
# Tenants' name server and API server. The gateway's other Service may be open to the outside, and on any port.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kubeveil.name" . }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubeveil.labels" . | nindent 4 }}
    kubeveil.dev/pod-service: "true"
  annotations:
    # Running pods keep its address, so no tenant may get that. `kubeveil uninstall` deletes it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  selector: {{- include "kubeveil.selector" . | nindent 4 }}
  ports:
  - {name: https, port: 443, targetPort: https}
  - {name: dns, port: 53, targetPort: dns, protocol: UDP}
  - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
{{- end }}
