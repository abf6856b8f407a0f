{{- /* With quotas switched off, the CRD and the rights remain, to clear the gates, ledgers and amounts that are left. */}}
{{- if include "kerf.controller.enabled" . }}
{{- $labels := include "kerf.controller.labels" . | fromYaml }}
{{- merge (.Files.Get "files/kerf.dev_quotaledgers.yaml" | fromYaml) (dict "metadata" (dict "labels" $labels)) | toYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.controller.name" . }}-quota
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [kerf.dev]
    resources: [quotaledgers]
    verbs: [list, watch, delete]
  {{- if include "kerf.quota.enabled" . }}
  - apiGroups: [kerf.dev]
    resources: [quotaledgers]
    verbs: [create, update]
  {{- end }}
  - apiGroups: [""]
    resources: [resourcequotas/status]
    verbs: [patch]
---
{{ include "kerf.controller.binding" (list $ "quota") }}
{{- end }}
