{{/*
Every DeviceClass that the values describe, as a JSON object by name. A class has
  vendor, driver   whose devices it selects
  equals, matches  the value, or the regular expression, that each attribute must have
  resource         its default extended resource, if it has one
Names that other projects have fixed are here and not in values.yaml, so that `helm upgrade --reuse-values` gets them too.
*/}}
{{- define "kerf.classes" }}
{{- $classes := dict }}
{{- range $name, $class := include "kerf.nvidiaClasses" . | fromJson }}
{{- $_ := set $classes $name (merge $class (dict "vendor" "nvidia" "driver" "gpu.nvidia.com")) }}
{{- end }}
{{- range $name, $class := include "kerf.ascendClasses" . | fromJson }}
{{- $_ := set $classes $name (merge $class (dict "vendor" "ascend" "driver" "npu.huawei.com")) }}
{{- end }}
{{- toJson $classes }}
{{- end }}

{{- define "kerf.nvidiaClasses" }}
{{- $classes := dict }}
{{- $_ := set $classes "gpu.nvidia.com" (dict "resource" "nvidia.com/gpu" "equals" (dict "type" "gpu")) }}
{{- $_ := set $classes "mig.nvidia.com" (dict "equals" (dict "type" "mig")) }}
{{- $_ := set $classes "shared.gpu.nvidia.com" (dict "equals" (dict "type" "shared-gpu")) }}
{{- $_ := set $classes "shared.mig.nvidia.com" (dict "equals" (dict "type" "shared-mig")) }}
{{- range $profile := .Values.nvidia.profiles }}
{{- /* NVIDIA's device plugin writes 1g.10gb+me as 1g.10gb.me. */}}
{{- $name := replace "+" "." $profile }}
{{- $class := dict "resource" (print "nvidia.com/mig-" $name) "equals" (dict "type" "mig" "profile" $profile) }}
{{- $_ := set $classes (print $name ".mig.nvidia.com") $class }}
{{- end }}
{{- toJson $classes }}
{{- end }}

{{- define "kerf.ascendClasses" }}
{{- $classes := dict }}
{{- range $type := list "npu" "vnpu" "npu-pair" }}
{{- $_ := set $classes (print $type ".huawei.com") (dict "equals" (dict "type" $type)) }}
{{- end }}

{{- /* HAMi names whole chips by their model. */}}
{{- range $model := .Values.ascend.models }}
{{- $class := dict "resource" (print "huawei.com/" $model) "equals" (dict "type" "npu" "productName" $model) }}
{{- $_ := set $classes (print (lower $model) ".npu.huawei.com") $class }}
{{- end }}

{{- /* Huawei's device plugin names them by their series: every 910A, 910B and 910C is an Ascend910. */}}
{{- $series := dict "Ascend910" (dict "productName" "^Ascend(910|A2G)") "Ascend310P" (dict "productName" "^Ascend(310P|I2)") }}
{{- $class := dict "resource" "huawei.com/Ascend910" "equals" (dict "type" "npu") "matches" $series.Ascend910 }}
{{- $_ := set $classes "ascend910.npu.huawei.com" $class }}

{{- $resources := include "kerf.vnpuResources" . | fromYaml }}
{{- range $template := .Values.ascend.profiles }}
{{- $name := replace "_" "-" $template }}
{{- $equals := dict "type" "vnpu" "profile" $template }}
{{- $class := dict "equals" $equals }}
{{- $_ := set $classes (print $name ".vnpu.huawei.com") $class }}
{{- $sizeBySeries := get $resources $template | default dict }}
{{- range $seriesName, $size := $sizeBySeries }}
{{- $resource := printf "huawei.com/%s-%s" $seriesName $size }}
{{- if eq (len $sizeBySeries) 1 }}
{{- $_ := set $class "resource" $resource }}
{{- else }}
{{- /* A class has one resource, so a template that both series have needs a class for each. */}}
{{- $ofSeries := dict "resource" $resource "equals" $equals "matches" (get $series $seriesName) }}
{{- $_ := set $classes (printf "%s.%s.vnpu.huawei.com" $name (lower $seriesName)) $ofSeries }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $classes }}
{{- end }}

{{/* What Huawei's device plugin calls a template on each series. Its resource is huawei.com/SERIES-SIZE. */}}
{{- define "kerf.vnpuResources" }}
vir01: {Ascend310P: 1c}
vir02: {Ascend310P: 2c, Ascend910: 2c}
vir02_1c: {Ascend310P: 2c.1cpu}
vir04: {Ascend310P: 4c, Ascend910: 4c}
vir04_3c: {Ascend310P: 4c.3cpu}
vir04_3c_ndvpp: {Ascend310P: 4c.3cpu.ndvpp}
vir04_4c_dvpp: {Ascend310P: 4c.4cpu.dvpp}
vir08: {Ascend910: 8c}
vir16: {Ascend910: 16c}
vir03_1c_8g: {Ascend910: 3c.1cpu.8g}
vir05_1c_8g: {Ascend910: 5c.1cpu.8g}
vir05_1c_16g: {Ascend910: 5c.1cpu.16g}
vir06_1c_16g: {Ascend910: 6c.1cpu.16g}
vir10_3c_16g: {Ascend910: 10c.3cpu.16g}
vir10_3c_16g_nm: {Ascend910: 10c.3cpu.16g.ndvpp}
vir10_3c_32g: {Ascend910: 10c.3cpu.32g}
vir10_4c_16g_m: {Ascend910: 10c.4cpu.16g.dvpp}
vir12_3c_32g: {Ascend910: 12c.3cpu.32g}
{{- end }}
