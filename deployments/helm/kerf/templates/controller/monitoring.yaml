{{- if include "kerf.controller.enabled" . }}
{{- $labels := merge (include "kerf.controller.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "kerf.controller.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "kerf.controller.selector" . | nindent 6 }}
  podMetricsEndpoints:
    # The label namespace of the usage is the claim's, and not the controller's.
    - port: metrics
      honorLabels: true
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "kerf.controller.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/controller-alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
