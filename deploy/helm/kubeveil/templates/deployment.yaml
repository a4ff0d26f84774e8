{{- $name := include "kubeveil.name" . -}}
{{- if le (int .Values.terminationGracePeriodSeconds) (int .Values.shutdownDelaySeconds) }}
{{- fail "terminationGracePeriodSeconds must be more than shutdownDelaySeconds, or no request could drain" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubeveil.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "kubeveil.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "kubeveil.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge (dict "kubectl.kubernetes.io/default-container" "gateway") .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service named kubeveil* would set KUBEVEIL_* variables, which are the gateway's flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels: {{- include "kubeveil.selector" $ | nindent 12 }}
      {{- end }}
      initContainers:
      - name: init
        {{- include "kubeveil.container" . | nindent 8 }}
        args:
        - init
        - --keep-newer
        {{- if .Values.acceptNewDefaults }}
        - --accept-new-defaults
        {{- end }}
        {{- include "kubeveil.commonArguments" . | nindent 8 }}
      containers:
      - name: gateway
        {{- include "kubeveil.container" . | nindent 8 }}
        args:
        - serve
        {{- include "kubeveil.commonArguments" . | nindent 8 }}
        - "--listen={{ .Values.listenAddress }}:8443"
        - "--ops-listen={{ .Values.listenAddress }}:8080"
        - --service={{ .Release.Namespace }}/{{ $name }}
        {{- with .Values.publicURL }}
        - {{ print "--public-url=" . | quote }}
        {{- end }}
        {{- with .Values.webhook.url }}
        - {{ print "--webhook-url=" . | quote }}
        {{- end }}
        {{- if .Values.podView.enabled }}
        - --pod-service={{ .Release.Namespace }}/{{ $name }}-pods
        - "--dns-listen={{ .Values.listenAddress }}:5353"
        - {{ .Values.podView.hostsImage | default (include "kubeveil.image" .) | print "--hosts-image=" | quote }}
        {{- end }}
        - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
        {{- if .Values.auditLog }}
        - --audit-log
        {{- end }}
        {{- if .Values.tls.servingSecret }}
        {{- if .Values.tlsSANs }}{{ fail "tlsSANs cannot add names to tls.servingSecret; set publicURL for the URL in kubeconfigs" }}{{ end }}
        - --tls-dir=/etc/kubeveil/serving
        {{- else }}
        {{- range .Values.tlsSANs }}
        - {{ print "--tls-san=" . | quote }}
        {{- end }}
        {{- end }}
        ports:
        - {name: https, containerPort: 8443}
        - {name: ops, containerPort: 8080}
        {{- if .Values.podView.enabled }}
        - {name: dns, containerPort: 5353, protocol: UDP}
        - {name: dns-tcp, containerPort: 5353, protocol: TCP}
        {{- end }}
        startupProbe:
          httpGet: {path: /healthz, port: ops}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 120
        livenessProbe:
          httpGet: {path: /healthz, port: ops}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: ops}
          periodSeconds: 3
          timeoutSeconds: 5
      volumes:
      - name: config
        configMap: {name: {{ $name }}-config}
      {{- with .Values.tls.servingSecret }}
      - name: serving
        secret: {secretName: {{ quote . }}}
      {{- end }}
      {{- with .Values.tls.caSecret }}
      - name: ca
        secret: {secretName: {{ quote . }}}
      {{- end }}
