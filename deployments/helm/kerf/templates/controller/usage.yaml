{{- if and (include "kerf.controller.enabled" .) (dig "controller" "usage" "enabled" true .Values.AsMap) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.controller.name" . }}-usage
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  - apiGroups: [kerf.dev]
    resources: [usagerecords]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [kerf.dev]
    resources: [usagerecords]
    resourceNames: [current]
    verbs: [update]
  - apiGroups: [kerf.dev]
    resources: [usagereports]
    verbs: [get, list, create, update, delete]
---
{{ include "kerf.controller.binding" (list $ "usage") }}
{{- end }}
