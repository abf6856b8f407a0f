{{/* "true" if pods with several chips are given constraints, and otherwise empty. */}}
{{- define "kerf.topology.enabled" }}
{{- if and (include "kerf.controller.enabled" .) (dig "controller" "topology" "enabled" true .Values.AsMap) }}true{{ end }}
{{- end }}

{{- define "kerf.topology.name" }}{{ include "kerf.controller.name" . }}-topology{{ end }}

{{/* Binds a policy to the ConfigMap of rules. Call it with (list $ "Mutating" NAME), or with "Validating". */}}
{{- define "kerf.topology.binding" }}
{{- $ := first . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: {{ index . 1 }}AdmissionPolicyBinding
metadata:
  name: {{ last . }}
  labels: {{- include "kerf.controller.labels" $ | nindent 4 }}
spec:
  policyName: {{ last . }}
  paramRef: {namespace: {{ $.Release.Namespace }}, name: {{ include "kerf.topology.name" $ }}, parameterNotFoundAction: Allow}
  {{- if eq (index . 1) "Validating" }}
  validationActions: [Deny]
  {{- end }}
{{- end }}

{{/* The variables of every topology policy. The keys of the rules are described in internal/controller/topology/rules.go. */}}
{{- define "kerf.topology.variables" -}}
- name: rules
  expression: params.?data.orValue({})
- name: choice
  expression: >-
    object.metadata.?annotations[?"kerf.dev/topology"].orValue(namespaceObject.metadata.?labels[?"kerf.dev/topology"].orValue("auto"))
{{- end }}

{{/* What the policies on pods have in common, up to their variables. A pod that names no class of the rules does not match. */}}
{{- define "kerf.topology.podPolicy" -}}
# Without the rules, a pod is admitted as it is.
failurePolicy: Ignore
paramKind: {apiVersion: v1, kind: ConfigMap}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
matchConditions:
  - name: for-the-default-scheduler
    expression: object.spec.?nodeName.orValue("") == "" && object.spec.schedulerName == "default-scheduler"
  - name: has-a-limit-with-rules
    expression: >-
      has(params.data) && (object.spec.?initContainers.orValue([]) + object.spec.containers).exists(c,
        c.?resources.?limits.orValue({}).exists(resource, "class." + resource.replace("/", "_") in params.data))
variables:
  {{- include "kerf.topology.variables" . | nindent 2 }}
  - name: containers
    expression: object.spec.?initContainers.orValue([]) + object.spec.containers
  # The limits that the rules apply to. While a device plugin offers a resource, a pod must stay able to run on its nodes.
  - name: limits
    expression: |-
      variables.choice == "never" ? [] : variables.containers.transformList(i, c,
        c.?resources.?limits.orValue({}).transformList(resource, count,
          "class." + resource.replace("/", "_") in variables.rules && string(count) != "0" &&
            (variables.choice == "always" || !("device-plugin." + resource.replace("/", "_") in variables.rules)),
          {
            "container": dyn(i),
            "resource": dyn(resource),
            "count": dyn(string(count)),
            "class": dyn(variables.rules["class." + resource.replace("/", "_")])
          })).flatten()
{{- end }}

{{/*
The variable "requests" has each request of `variables.devices` as a list of its alternatives. It is empty for a claim
that has constraints of its own, and for the scheduler's claim for extended resources, which is allocated already.
*/}}
{{- define "kerf.topology.requests" -}}
- name: requests
  expression: |-
    variables.choice == "never" || size(variables.devices.?constraints.orValue([])) > 0 ||
    "resource.kubernetes.io/extended-resource-claim" in object.metadata.?annotations.orValue({}) ? [] :
    variables.devices.?requests.orValue([]).filter(r, !r.?exactly.?adminAccess.orValue(false)).map(r,
      (has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([])).map(a, {
        "name": string(r.name) + (has(r.exactly) ? "" : "/" + string(a.name)),
        "class": string(a.deviceClassName),
        "count": a.?allocationMode.orValue("") == "All" ? "1" : string(a.?count.orValue(1))
      }))
{{- end }}
