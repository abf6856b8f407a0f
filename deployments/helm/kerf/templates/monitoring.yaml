{{- $labels := merge (include "kerf.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "kerf.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      # In kerf_device_info, namespace and pod are the workload's.
      honorLabels: true
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data: {{- (.Files.Glob "files/dashboard.json").AsConfig | nindent 2 }}
{{- end }}
