{{- if include "kerf.controller.enabled" . }}
{{- $name := printf "%s-room" (include "kerf.controller.name" .) }}
{{- $room := dig "controller" "room" dict .Values.AsMap }}
{{- $evicts := and (or (dig "preemption" true $room) (dig "moves" true $room)) (not (dig "dryRun" false $room)) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  # With preemption and moves switched off, these rights remain, to withdraw the plans that were under way.
  - apiGroups: [kerf.dev]
    resources: [plans]
    verbs: [list, watch, create, delete]
  - apiGroups: [kerf.dev]
    resources: [plans/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [deletecollection]
  {{- if $evicts }}
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [create, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- if dig "moves" true $room }}
  # To check that a pod would be replaced, before it is moved.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  {{- end }}
  {{- end }}
---
{{ include "kerf.controller.binding" (list $ "room") }}
{{- end }}
