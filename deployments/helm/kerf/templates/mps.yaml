{{- if include "kerf.mps.enabled" . }}
{{- $selector := dict "app.kubernetes.io/name" "kerf-mps" "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict) $selector (include "kerf.labels" . | fromYaml) }}
{{- $plugins := printf "%s/plugins" .Values.kubeletDir | clean }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-mps
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  # The daemons end with their pod, and their clients with them. So only an operator replaces a pod.
  updateStrategy:
    type: OnDelete
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      # A daemon tells its clients apart by their process ids.
      hostPID: true
      {{- include "kerf.nodePod" . | nindent 6 }}
      containers:
        - name: mps
          args: [mps]
          image: {{ include "kerf.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext:
            # The daemons open any GPU, and each has a tmpfs mounted for it.
            privileged: true
            runAsUser: 0
          # The default would be made in the host's /dev.
          terminationMessagePath: /termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - {name: KERF_KUBELET_DIR, value: {{ .Values.kubeletDir | replace "$" "$$" | quote }}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          resources: {{ dig "nvidia" "mps" "resources" (dict "requests" (dict "cpu" "10m" "memory" "64Mi")) .Values.AsMap | toJson }}
          volumeMounts:
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: dev, mountPath: /dev}
            # Propagation lets the clients' containers mount a daemon's tmpfs.
            - {name: plugins, mountPath: {{ quote $plugins }}, mountPropagation: Bidirectional}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: host, hostPath: {path: /, type: Directory}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: plugins, hostPath: {path: {{ quote $plugins }}, type: Directory}}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
