{{- /* A template, because Helm does not install the folder crds in an upgrade. `make generate` writes the file. */}}
{{- if include "kerf.topology.enabled" . }}
{{- $labels := include "kerf.controller.labels" . | fromYaml }}
{{- merge (.Files.Get "files/kerf.dev_topologyrulesets.yaml" | fromYaml) (dict "metadata" (dict "labels" $labels)) | toYaml }}
{{- end }}
