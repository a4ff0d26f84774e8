{{- include "syncer.translateValues" . -}}
{{- $name := .Release.Name -}}
{{- $etcd := .Values.etcd -}}
{{- $plugins := keys .Values.plugins | sortAlpha -}}
{{- $secrets := dict "etcd" $etcd.tlsSecret "serving" .Values.tls.servingSecret "ca" .Values.tls.caSecret -}}
{{- $set := .Values.controlPlane.statefulSet | default dict -}}
{{- $podAnnotations := dict "kubectl.kubernetes.io/default-container" "syncer" -}}
{{- /* The syncer reads the manifests when it starts, so a change must replace the pod. */ -}}
{{- with include "syncer.manifests" . }}
{{- $_ := set $secrets "manifests" (print $name "-manifests") }}
{{- $_ := set $podAnnotations "kubeveil.dev/manifests" (sha256sum .) }}
{{- end -}}
{{- if or (not (regexMatch "^[a-z][-a-z0-9]{0,51}$" $name)) (contains "-x-" (print "-" $name)) }}
{{- fail "the release's name is the virtual cluster's: start with a letter, use at most 52 letters, digits and hyphens, and leave out -x-" }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not $etcd.servers) }}{{ fail "more than one replica needs etcd.servers" }}{{ end }}
{{- if and $etcd.servers (not $etcd.tlsSecret) }}{{ fail "etcd.servers needs etcd.tlsSecret" }}{{ end }}
{{- if and (or $etcd.tlsSecret $etcd.prefix) (not $etcd.servers) }}{{ fail "etcd.tlsSecret and etcd.prefix need etcd.servers" }}{{ end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- merge (include "syncer.metadata" . | fromYaml) (pick $set "labels" "annotations") | toYaml | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ quote $name }}
  # With the default, a pod that cannot start would hold back the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "syncer.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "syncer.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge $podAnnotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ quote $name }}
      # The tenant names Services in this namespace, and would so set variables, which are the syncer's flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      {{- /* vcluster's default user, 0, counts as empty. */}}
      {{- $user := pick (dig "security" "containerSecurityContext" dict $set) "runAsUser" "runAsGroup" }}
      {{- $defaults := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ merge $user (dig "security" "podSecurityContext" dict $set) $defaults | toJson }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
      {{- range dig "scheduling" "topologySpreadConstraints" list $set }}
      - {{ toJson . }}
      {{- else }}
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "syncer.selector" . | nindent 12 }}
      {{- end }}
      containers:
      - name: syncer
        image: {{ include "syncer.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args: {{- include "syncer.arguments" . | fromYamlArray | toYaml | nindent 8 }}
        env: {{- include "syncer.variables" . | nindent 8 }}
        ports:
        - {name: https, containerPort: 8443}
        - {name: ops, containerPort: 8080}
        startupProbe:
          httpGet: {path: /healthz, port: ops}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /healthz, port: ops}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: ops}
          periodSeconds: 5
          timeoutSeconds: 5
        {{- if $etcd.servers }}
        # It goes on serving until no node sends it connections any more.
        lifecycle:
          preStop: {sleep: {seconds: 5}}
        {{- end }}
        resources: {{- include "syncer.resources" . | nindent 10 }}
        {{- include "syncer.containerSecurity" . | nindent 8 }}
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: config, mountPath: /etc/kubeveil/config, readOnly: true}
        {{- range dig "persistence" "addVolumeMounts" list $set }}
        - {{ toJson . }}
        {{- end }}
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - {name: {{ $volume }}, mountPath: /etc/kubeveil/{{ $volume }}, readOnly: true}
        {{- end }}
        {{- end }}
      {{- range $index, $pluginName := $plugins }}
      {{- $plugin := get $.Values.plugins $pluginName }}
      {{- if pick $plugin "config" "rbac" "version" }}
      {{- fail (printf "plugins.%s: only a sidecar runs, such as one on vcluster's SDK 0.4; give it env in place of config, and rules or clusterRules in place of rbac" $pluginName) }}
      {{- end }}
      - name: plugin-{{ $pluginName }}
        {{- omit $plugin "env" "rules" "clusterRules" | toYaml | nindent 8 }}
        env:
        - {name: VCLUSTER_PLUGIN_NAME, value: {{ quote $pluginName }}}
        - {name: VCLUSTER_PLUGIN_ADDRESS, value: "localhost:{{ add 14000 $index }}"}
        {{- range $plugin.env }}
        - {{ toJson . }}
        {{- end }}
        {{- include "syncer.containerSecurity" $ | nindent 8 }}
        volumeMounts:
        - {name: tmp, mountPath: /tmp, subPath: {{ quote $pluginName }}}
      {{- end }}
      volumes:
      - name: config
        configMap: {name: {{ $name }}-config}
      {{- range dig "persistence" "addVolumes" list $set }}
      - {{ toJson . }}
      {{- end }}
      {{- if $plugins }}
      - {name: tmp, emptyDir: {}}
      {{- end }}
      {{- range $volume, $secret := $secrets }}
      {{- if $secret }}
      - name: {{ $volume }}
        secret: {secretName: {{ quote $secret }}}
      {{- end }}
      {{- end }}
  {{- if $etcd.servers }}
      - {name: data, emptyDir: {}}
  {{- else }}
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: {{ ternary "Retain" "Delete" .Values.keepOnUninstall }}
    whenScaled: Retain
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .Values.persistence.storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ quote .Values.persistence.size }}}
  {{- end }}
