{{/*
`helm upgrade --reuse-values` from a chart without the controller brings none of its values. So the templates read each
with `dig` and its default, as in: dig "controller" "replicas" 1 .Values.AsMap
*/}}

{{/* "true" if the controller runs, and otherwise empty. */}}
{{- define "kerf.controller.enabled" }}
{{- if dig "controller" "enabled" true .Values.AsMap }}true{{ end }}
{{- end }}

{{- define "kerf.controller.name" }}{{ .Release.Name }}-controller{{ end }}

{{/* The controller's user name, for admission policies. */}}
{{- define "kerf.controller.user" }}system:serviceaccount:{{ .Release.Namespace }}:{{ include "kerf.controller.name" . }}{{ end }}

{{- define "kerf.controller.selector" -}}
app.kubernetes.io/name: kerf-controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kerf.controller.labels" -}}
{{ merge (include "kerf.controller.selector" . | fromYaml) (include "kerf.labels" . | fromYaml) | toYaml }}
{{- end }}

{{/*
Binds the ClusterRole <release>-controller-<job> to the controller. Each job has a role of its own, so that a job that is
switched off has no rights. Call it with (list $ "JOB").
*/}}
{{- define "kerf.controller.binding" }}
{{- $ := first . }}
{{- $name := printf "%s-%s" (include "kerf.controller.name" $) (last .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "kerf.controller.name" $ }}, namespace: {{ $.Release.Namespace }}}
{{- end }}

{{/* "true" if the controller publishes the occupancy, and otherwise empty. */}}
{{- define "kerf.occupancy.enabled" }}
{{- if and (include "kerf.controller.enabled" .) (dig "controller" "occupancy" "enabled" true .Values.AsMap) }}true{{ end }}
{{- end }}
