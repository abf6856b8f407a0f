{{/* "true" if pods that were written for HAMi and its like are converted, and otherwise empty. */}}
{{- define "kerf.conversion.enabled" }}
{{- $wanted := and (include "kerf.controller.enabled" .) (dig "controller" "conversion" "enabled" true .Values.AsMap) }}
{{- if and $wanted (not (include "kerf.conversion.obstacle" .)) }}true{{ end }}
{{- end }}

{{/*
Why pods are not converted although the values do not say so, or empty. Unless the values insist, an upgrade does not start
the conversion where a device plugin may be serving such pods. The nodes are listed only once.
*/}}
{{- define "kerf.conversion.obstacle" }}
{{- $enabled := dig "controller" "conversion" "enabled" nil .Values.AsMap }}
{{- $policy := printf "%s-conversion" (include "kerf.controller.name" .) }}
{{- if not (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") -}}
the API server does not serve MutatingAdmissionPolicy
{{- else if and (kindIs "invalid" $enabled) .Release.IsUpgrade (not (lookup "admissionregistration.k8s.io/v1" "MutatingAdmissionPolicy" "" $policy)) }}
{{- if not (hasKey . "pluginNodes") }}
{{- $_ := set . "pluginNodes" list }}
{{- range $node := lookup "v1" "Node" "" "" | dig "items" list }}
{{- range $resource, $count := dig "status" "capacity" dict $node }}
{{- if and (regexMatch "^(nvidia.com/v?gpu|huawei.com/Ascend|volcano.sh/vgpu)" $resource) (ne $count "0") }}
{{- $_ := set $ "pluginNodes" (list $node.metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- with .pluginNodes -}}
a device plugin serves the node {{ first . }}. To convert them all the same, set controller.conversion.enabled=true
{{- end }}
{{- end }}
{{- end }}

{{/* The settings as a JSON object: HAMi's defaults, then the section "conversion" of the configuration file, then the values. */}}
{{- define "kerf.conversion.settings" }}
{{- $settings := include "kerf.conversion.defaults" . | fromYaml }}
{{- range $word, $model := $settings.ascend }}
{{- $resource := print "huawei.com/" $word }}
{{- $_ := merge $model (dict "resourceName" $resource "resourceMemoryName" (print $resource "-memory") "resourceCoreName" (print $resource "-core")) }}
{{- end }}
{{- $models := keys $settings.ascend | sortAlpha }}
{{- $ofFile := get (.Values.configFile | default "" | fromYaml) "conversion" | default dict }}
{{- $settings = mergeOverwrite $settings $ofFile (dig "controller" "conversion" dict .Values.AsMap | deepCopy) }}
{{- range $word := keys $settings.ascend }}
{{- if not (has $word $models) }}
{{- fail (printf "the conversion's settings name the NPU %q; choose from %s" $word (join ", " $models)) }}
{{- end }}
{{- end }}
{{- toJson $settings }}
{{- end }}

{{/* Besides HAMi's settings, each NPU has its productName, and the usable MiB of its largest vNPU, which is half of the chip. */}}
{{- define "kerf.conversion.defaults" }}
nvidia:
  resourceCountName: nvidia.com/gpu
  resourceMemoryName: nvidia.com/gpumem
  resourceMemoryPercentageName: nvidia.com/gpumem-percentage
  resourceCoreName: nvidia.com/gpucores
  resourcePriorityName: nvidia.com/priority
  defaultGPUNum: 1
  defaultMemory: 0
  defaultCores: 0
  memoryFactor: 1
ascend:
  Ascend310P: {productName: Ascend310P3, memoryCapacity: 24576, largestVNPU: 10763}
  Ascend910A: {productName: Ascend910A, memoryCapacity: 32768, largestVNPU: 16384}
  Ascend910B2: {productName: Ascend910B2, memoryCapacity: 65536, largestVNPU: 30720}
  Ascend910B3: {productName: Ascend910B3, memoryCapacity: 65536, largestVNPU: 30720}
  Ascend910B4: {productName: Ascend910B4, memoryCapacity: 32768, largestVNPU: 14336}
  Ascend910B4-1: {productName: Ascend910B4-1, memoryCapacity: 65536, largestVNPU: 30720}
  Ascend910C: {productName: Ascend910C, memoryCapacity: 65536, largestVNPU: 30720, fewestWhole: 2}
volcanoMemoryFactor: 1
replicasPerGPU: 4
replacedSchedulers: [kai-scheduler]
{{- end }}

{{/*
The ways to ask for a part of a chip by limits, as a JSON object. It has the "triggers" and the "choosing" counts of all
dialects, and the "dialects" themselves, each with
  device                         "gpu", or an NPU's productName in lower case
  count, memory, percent, cores  the names of its resources, or ""
  resources, priority            all of its names, and the one that is refused
  factor                         the MiB in one unit of memory
  replicas                       for the device plugin: how many units of count make up one GPU
  defaultCount, defaultMiB, defaultCores, maxMiB
  triggers                       those of its resources that always have a container converted
  chooses                        whether a count is converted in a pod that chooses its GPUs
  whole, fewestWhole, largest    for an NPU: the resource for whole chips, their least number, and the MiB of the largest vNPU
A count that one of the chart's classes serves keeps that meaning.
*/}}
{{- define "kerf.conversion.dialects" }}
{{- $settings := include "kerf.conversion.settings" . | fromJson }}
{{- $named := .Values.deviceClasses.extendedResourceNames | default dict }}
{{- $blank := dict "device" "gpu" "memory" "" "percent" "" "cores" "" "factor" 1 "defaultCount" 1 "defaultMiB" 0 "defaultCores" 0 "maxMiB" 1048576 }}
{{- $dialects := list }}
{{- if .Values.nvidia.enabled }}
{{- with $settings.nvidia }}
{{- $dialects = append $dialects (dict
  "count" .resourceCountName "memory" .resourceMemoryName "percent" .resourceMemoryPercentageName "cores" .resourceCoreName
  "factor" (max 1 .memoryFactor) "defaultCount" (max 1 .defaultGPUNum) "defaultMiB" (int .defaultMemory) "defaultCores" (int .defaultCores)
  "priority" .resourcePriorityName "served" (eq .resourceCountName "nvidia.com/gpu")) }}
{{- end }}
{{- $dialects = append $dialects (dict
  "count" "volcano.sh/vgpu-number" "memory" "volcano.sh/vgpu-memory" "percent" "volcano.sh/vgpu-memory-percentage"
  "cores" "volcano.sh/vgpu-cores" "factor" $settings.volcanoMemoryFactor) }}
{{- if ne $settings.nvidia.resourceCountName "nvidia.com/gpu.shared" }}
{{- $dialects = append $dialects (dict "count" "nvidia.com/gpu.shared" "replicas" $settings.replicasPerGPU) }}
{{- end }}
{{- end }}
{{- if .Values.ascend.enabled }}
{{- range $word, $model := $settings.ascend }}
{{- $whole := print "huawei.com/" $word }}
{{- $dialects = append $dialects (dict
  "device" (lower .productName) "count" .resourceName "memory" .resourceMemoryName "cores" .resourceCoreName
  "factor" (max 1 .memoryFactor) "maxMiB" .memoryCapacity "served" (eq .resourceName $whole)
  "whole" $whole "fewestWhole" (max 1 .fewestWhole) "largest" .largestVNPU) }}
{{- end }}
{{- end }}
{{- $triggers := list }}
{{- $choosing := list }}
{{- range $d := $dialects }}
{{- $_ := merge $d $blank }}
{{- $own := compact (list $d.memory $d.percent $d.cores $d.priority) }}
{{- $_ := set $d "resources" (append $own $d.count) }}
{{- $ofAnotherClass := has $d.count (values (omit $named "gpu.nvidia.com")) }}
{{- $served := or $d.served (has $d.count (values $named)) }}
{{- if or (not $served) $d.defaultMiB }}{{ $own = $d.resources }}{{ end }}
{{- $_ := set $d "triggers" $own }}
{{- $_ := set $d "chooses" (and (eq $d.device "gpu") (not $ofAnotherClass)) }}
{{- $_ := unset $d "served" }}
{{- $triggers = concat $triggers $own }}
{{- if $d.chooses }}{{ $choosing = append $choosing $d.count }}{{ end }}
{{- end }}
{{- toJson (dict "dialects" $dialects "triggers" $triggers "choosing" $choosing) }}
{{- end }}

{{/* A CEL expression for the keys of the pod's annotations that choose among GPUs. See conversion.Choice in the Go code. */}}
{{- define "kerf.conversion.choiceKeys" -}}
["nvidia.com/use-gputype", "nvidia.com/nouse-gputype", "nvidia.com/use-gpuuuid", "nvidia.com/nouse-gpuuuid", "nvidia.com/numa-bind"].filter(key,
  !(object.metadata.?annotations[?key].orValue("").trim().lowerAscii() in ["", "false", "0"]))
{{- end }}

{{/*
A CEL expression that is true if the pod asks for a fraction as KAI takes it. Other programs may have an annotation
gpu-memory too, so it must look like an amount, on a pod that is KAI's or gets no device otherwise.
*/}}
{{- define "kerf.conversion.asksKAI" -}}
{{- if .Values.nvidia.enabled -}}
(object.metadata.?annotations[?"gpu-fraction"].orValue("") != "" ||
  object.metadata.?annotations[?"gpu-memory"].orValue("").matches("^-?[1-9]") &&
  (object.spec.schedulerName == "kai-scheduler" || !has(object.spec.resourceClaims) &&
    !dyn(object.spec.containers).exists(c, c.?resources.?limits.orValue({}).exists(name, name.startsWith("nvidia.com/")))))
{{- else }}false{{ end }}
{{- end }}

{{/* A CEL expression that is true if the pod asks for anything that is converted. */}}
{{- define "kerf.conversion.asks" -}}
{{- if include "kerf.conversion.enabled" . }}
{{- $limits := include "kerf.conversion.dialects" . | fromJson -}}
((dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))).exists(c,
  c.?resources.?limits.orValue({}).exists(name, name.contains("/") && string(c.resources.limits[name]) != "0" &&
    (name in {{ toJson $limits.triggers }} ||
     name in {{ toJson $limits.choosing }} && size({{ include "kerf.conversion.choiceKeys" . | indent 6 | trim }}) > 0))) ||
{{ include "kerf.conversion.asksKAI" . }})
{{- else }}false{{ end }}
{{- end }}

{{/* These two are for the variables of other policies, since a match condition cannot read the namespace. */}}
{{- define "kerf.conversion.namespaceTakesPart" -}}
{{- if include "kerf.conversion.enabled" . -}}
namespaceObject.metadata.?labels[?"kerf.dev/convert"].orValue("") != "false"
{{- else }}false{{ end }}
{{- end }}

{{- define "kerf.conversion.pending" -}}
{{ include "kerf.conversion.namespaceTakesPart" . }} &&
{{ include "kerf.conversion.asks" . }}
{{- end }}

{{/* Binds a policy that has no parameter. Call it with (list $ "Mutating" NAME), or with "Validating". */}}
{{- define "kerf.conversion.binding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: {{ index . 1 }}AdmissionPolicyBinding
metadata:
  name: {{ last . }}
  labels: {{- include "kerf.controller.labels" (first .) | nindent 4 }}
spec:
  policyName: {{ last . }}
  {{- if eq (index . 1) "Validating" }}
  validationActions: [Deny]
  {{- end }}
{{- end }}

{{/* An object as a CEL map. A literal's values must have one type, hence dyn. */}}
{{- define "kerf.celMap" }}
{{- $entries := list }}
{{- range $key, $value := . }}{{ $entries = append $entries (printf "%q: dyn(%s)" $key (toJson $value)) }}{{ end -}}
{ {{- join ", " $entries -}} }
{{- end }}
