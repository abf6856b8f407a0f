{{- /*
Templates, because Helm does not install the folder crds in an upgrade. `make generate` writes the files.
Deleting a type deletes its objects, so Helm keeps these two when the job is switched off or Kerf is uninstalled.
*/}}
{{- if and (include "kerf.controller.enabled" .) (dig "controller" "usage" "enabled" true .Values.AsMap) }}
{{- $metadata := dict "labels" (include "kerf.controller.labels" . | fromYaml) "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- range list "usagerecords" "usagereports" }}
---
{{ merge ($.Files.Get (printf "files/kerf.dev_%s.yaml" .) | fromYaml) (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
