{{- define "kerf.selector" -}}
app.kubernetes.io/name: kerf
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kerf.labels" -}}
{{ include "kerf.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The enabled vendors, as JSON: DRA driver names by vendor. */}}
{{- define "kerf.drivers" }}
{{- $drivers := dict }}
{{- if .Values.nvidia.enabled }}{{ $_ := set $drivers "nvidia" "gpu.nvidia.com" }}{{ end }}
{{- if .Values.ascend.enabled }}{{ $_ := set $drivers "ascend" "npu.huawei.com" }}{{ end }}
{{- if not $drivers }}{{ fail "nvidia.enabled and ascend.enabled are both false; enable one" }}{{ end }}
{{- toJson $drivers }}
{{- end }}

{{- define "kerf.image" -}}
{{ printf "%s:%s" (required "no image is published; build one as docs/install.md says, and set image.repository" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion | replace "+" "_") | quote }}
{{- end }}
