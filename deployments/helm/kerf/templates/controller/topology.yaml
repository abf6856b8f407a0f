{{- if include "kerf.topology.enabled" . }}
{{- $name := include "kerf.topology.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  # A create cannot be limited by name.
  - apiGroups: [kerf.dev]
    resources: [topologyrulesets]
    verbs: [create]
  - apiGroups: [kerf.dev]
    resources: [topologyrulesets]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
---
{{ include "kerf.controller.binding" (list $ "topology") }}
{{- end }}
