{{- $retry := dig "controller" "healing" "retryPrepare" true .Values.AsMap }}
{{- $replace := dig "controller" "healing" "replaceStuckPods" true .Values.AsMap }}
{{- if and (include "kerf.controller.enabled" .) (or $retry $replace) }}
{{- $name := printf "%s-healing" (include "kerf.controller.name" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  {{- if $retry }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
  {{- if $replace }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To see whether a Job would replace its pod.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  {{- end }}
---
{{ include "kerf.controller.binding" (list $ "healing") }}
{{- end }}
