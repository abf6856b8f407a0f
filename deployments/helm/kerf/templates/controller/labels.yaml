{{- if include "kerf.controller.enabled" . }}
{{- $name := printf "%s-labels" (include "kerf.controller.name" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
{{ include "kerf.controller.binding" (list $ "labels") }}
{{- end }}
