{{- if and (include "kerf.controller.enabled" .) (dig "controller" "load" "enabled" true .Values.AsMap) }}
{{- $labels := include "kerf.controller.labels" . | fromYaml }}
{{- merge (.Files.Get "files/kerf.dev_namespaceloads.yaml" | fromYaml) (dict "metadata" (dict "labels" $labels)) | toYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.controller.name" . }}-load
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  - apiGroups: [kerf.dev]
    resources: [namespaceloads]
    verbs: [list, watch, create, update, delete]
---
{{ include "kerf.controller.binding" (list $ "load") }}
{{- end }}
