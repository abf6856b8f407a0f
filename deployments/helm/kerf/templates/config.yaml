{{- if and .Values.rules .Values.configFile }}{{ fail "rules and configFile are both set; keep one" }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kerf.labels" . | nindent 4 }}
data:
  config.yaml: {{ .Values.configFile | default (dict "apiVersion" "kerf.dev/v1alpha1" "kind" "Config" "rules" .Values.rules | toYaml) | quote }}
