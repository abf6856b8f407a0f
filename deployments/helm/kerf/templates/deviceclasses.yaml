{{- $classes := list }}
{{- $known := list }}
{{- $gpu := dict "vendor" "nvidia" "driver" "gpu.nvidia.com" }}
{{- $classes = append $classes (merge (dict "name" "gpu.nvidia.com" "resource" "nvidia.com/gpu" "match" (dict "type" "gpu")) $gpu) }}
{{- $classes = append $classes (merge (dict "name" "mig.nvidia.com" "match" (dict "type" "mig")) $gpu) }}
{{- range .Values.nvidia.profiles }}
{{- /* NVIDIA's device plugin writes 1g.10gb+me as 1g.10gb.me. */}}
{{- $name := replace "+" "." . }}
{{- $classes = append $classes (merge (dict "name" (print $name ".mig.nvidia.com") "resource" (print "nvidia.com/mig-" $name) "match" (dict "type" "mig" "profile" .)) $gpu) }}
{{- end }}

{{- $npu := dict "vendor" "ascend" "driver" "npu.huawei.com" }}
{{- range list "npu" "vnpu" "npu-pair" }}
{{- $classes = append $classes (merge (dict "name" (print . ".huawei.com") "match" (dict "type" .)) $npu) }}
{{- end }}
{{- range .Values.ascend.models }}
{{- $classes = append $classes (merge (dict "name" (print (lower .) ".npu.huawei.com") "resource" (print "huawei.com/" .) "match" (dict "type" "npu" "productName" .)) $npu) }}
{{- end }}
{{- range .Values.ascend.profiles }}
{{- $classes = append $classes (merge (dict "name" (print (replace "_" "-" .) ".vnpu.huawei.com") "match" (dict "type" "vnpu" "profile" .)) $npu) }}
{{- end }}

{{- range $class := $classes }}
{{- $known = append $known .name }}
{{- /* One that is there already, such as that of NVIDIA's chart, is left to its owner. */}}
{{- $existing := lookup "resource.k8s.io/v1" "DeviceClass" "" .name }}
{{- $owner := list (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $existing) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $existing) }}
{{- $foreign := and $existing (ne (join "/" $owner) (printf "%s/%s" $.Release.Namespace $.Release.Name)) }}
{{- if and (get $.Values .vendor).enabled (not $foreign) (not (has .name $.Values.deviceClasses.disabled)) }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ quote .name }}
  labels: {{- include "kerf.labels" $ | nindent 4 }}
spec:
  {{- with dig .name .resource $.Values.deviceClasses.extendedResourceNames }}
  extendedResourceName: {{ quote . }}
  {{- end }}
  selectors:
    - cel:
        {{- /* Reading an attribute that a device lacks would fail the whole allocation. */}}
        expression: >-
          device.driver == {{ toJson .driver }}
          {{- range $attribute, $value := .match }}
          && device.attributes[{{ toJson $class.driver }}].?{{ $attribute }}.orValue("") == {{ toJson $value }}
          {{- end }}
{{- end }}
{{- end }}

{{- /* The default names a class that ascend.models may have dropped. */}}
{{- range concat .Values.deviceClasses.disabled (without (keys .Values.deviceClasses.extendedResourceNames) "ascend310p3.npu.huawei.com") }}
{{- if not (has . $known) }}{{ fail (printf "deviceClasses names %q; choose from %s" . (join ", " $known)) }}{{ end }}
{{- end }}
