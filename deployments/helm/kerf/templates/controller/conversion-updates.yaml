{{- if include "kerf.conversion.enabled" . }}
{{- $name := printf "%s-conversion-updates" (include "kerf.controller.name" .) }}
{{- $schedulers := append (include "kerf.conversion.settings" . | fromJson).replacedSchedulers "hami-scheduler" -}}
# Lets the manifest of a converted pod be applied again. That would put back what the conversion has replaced, which the API
# server allows in no update. An amount that differs from the original stays, and so is refused.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: was-converted
      expression: >-
        oldObject.metadata.?annotations[?"kerf.dev/converted"].hasValue() || object.spec.schedulerName != oldObject.spec.schedulerName
  variables:
    {{- include "kerf.containerVariables" . | nindent 4 }}
    - name: before
      expression: (dyn(oldObject.spec.?initContainers.orValue([])) + dyn(oldObject.spec.containers)).map(c, c.?resources.?limits.orValue({}))
    - name: original
      expression: oldObject.metadata.?annotations[?"kerf.dev/converted"].orValue("").split(",")
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          variables.containers.transformList(i, c,
            c.?resources.?limits.orValue({}).filter(name,
              string(c.name) + ":" + string(name) + "=" + string(c.resources.limits[name]) in variables.original).map(name,
                ["/limits/", "/requests/"].map(field, variables.paths[i] + field + string(name).replace("/", "~1")).map(path,
                  name in variables.before[i] ? JSONPatch{op: "add", path: path, value: string(variables.before[i][name])} :
                  JSONPatch{op: "remove", path: path})).flatten()).flatten() +
          (oldObject.spec.schedulerName == "default-scheduler" && object.spec.schedulerName in {{ toJson $schedulers }} ?
            [JSONPatch{op: "replace", path: "/spec/schedulerName", value: "default-scheduler"}] : [])
---
{{ include "kerf.conversion.binding" (list $ "Mutating" $name) }}
{{- end }}
