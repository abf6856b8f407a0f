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
    - port: metrics
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "kerf.controller.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  groups:
    - name: kerf-controller-up
      rules:
        - alert: KerfControllerDown
          expr: absent(leader_election_master_status{name="kerf-controller"} == 1)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: No kerf-controller is at work.
            description: Pods still get free devices, but none is preempted, moved or healed. See the Deployment's pods and their logs.
        - alert: KerfPlansExpiring
          expr: sum(increase(kerf_plans_total{outcome="Expired"}[1h])) > 2
          labels: {severity: warning}
          annotations:
            summary: Plans to make room for pods keep running out of time.
            description: Pods may be evicted in vain. kubectl get plans.kerf.dev says what each plan waited for.
{{- end }}
{{- end }}
