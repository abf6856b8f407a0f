{{- if include "kerf.occupancy.enabled" . }}
{{- /* The CRD is a template, because Helm does not install the folder crds in an upgrade. `make generate` writes the file. */}}
{{- $labels := include "kerf.controller.labels" . | fromYaml }}
{{- merge (.Files.Get "files/kerf.dev_occupancies.yaml" | fromYaml) (dict "metadata" (dict "labels" $labels)) | toYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kerf.controller.name" . }}-occupancy
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  - apiGroups: [kerf.dev]
    resources: [occupancies]
    verbs: [list, create, update]
---
{{ include "kerf.controller.binding" (list $ "occupancy") }}
{{- end }}
