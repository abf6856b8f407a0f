{{/* "true" if pods with several chips are given constraints, and otherwise empty. */}}
{{- define "kerf.topology.enabled" }}
{{- if and (include "kerf.controller.enabled" .) (dig "controller" "topology" "enabled" true .Values.AsMap) }}true{{ end }}
{{- end }}

{{- define "kerf.topology.name" }}{{ include "kerf.controller.name" . }}-topology{{ end }}

{{/* Binds a policy to the controller's rules. Call it with (list $ "Mutating" NAME), or with "Validating". */}}
{{- define "kerf.topology.binding" }}
{{- $ := first . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: {{ index . 1 }}AdmissionPolicyBinding
metadata:
  name: {{ last . }}
  labels: {{- include "kerf.controller.labels" $ | nindent 4 }}
spec:
  policyName: {{ last . }}
  paramRef: {name: {{ include "kerf.topology.name" $ }}, parameterNotFoundAction: Allow}
  {{- if eq (index . 1) "Validating" }}
  validationActions: [Deny]
  {{- end }}
{{- end }}

{{/* The variables of every topology policy. The rules are described in api/v1alpha1/topology.go. */}}
{{- define "kerf.topology.variables" -}}
- name: classes
  expression: dyn(params.spec).?classes.orValue({})
- name: choice
  expression: >-
    object.metadata.?annotations[?"kerf.dev/topology"].orValue(namespaceObject.metadata.?labels[?"kerf.dev/topology"].orValue("auto"))
{{- end }}

{{/* What the policies on pods have in common, up to their variables. A pod that names no class of the rules does not match. */}}
{{- define "kerf.topology.podPolicy" -}}
# Without the rules, a pod is admitted as it is.
failurePolicy: Ignore
paramKind: {apiVersion: kerf.dev/v1alpha1, kind: TopologyRuleSet}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
matchConditions:
  - name: for-the-default-scheduler
    expression: object.spec.?nodeName.orValue("") == "" && object.spec.schedulerName in ["default-scheduler", "hami-scheduler"]
  # The conversion may give a pod such a limit, and the API server runs a policy again only for a pod that has matched.
  - name: has-a-limit-with-rules
    expression: |-
      has(params.spec.resources) && ((object.spec.?initContainers.orValue([]) + object.spec.containers).exists(c,
        c.?resources.?limits.orValue({}).exists(resource, resource in params.spec.resources)) ||
        {{- include "kerf.conversion.asks" . | nindent 8 }})
variables:
  {{- include "kerf.topology.variables" . | nindent 2 }}
  - name: resources
    expression: dyn(params.spec).resources
  {{- include "kerf.containerVariables" . | nindent 2 }}
  # Policies run in no fixed order. A pod that is still to be converted comes back afterwards, with the limits that are left.
  - name: premature
    expression: |-
      object.spec.schedulerName != "default-scheduler" ||
      {{- include "kerf.conversion.pending" . | nindent 6 }}
  # The limits that the rules apply to. While a device plugin offers a resource, a pod must stay able to run on its nodes.
  - name: limits
    expression: |-
      variables.choice == "never" || variables.premature ? [] : variables.containers.transformList(i, c,
        c.?resources.?limits.orValue({}).transformList(resource, count,
          resource in variables.resources && string(count) != "0" &&
            (variables.choice == "always" || !has(variables.resources[resource].devicePlugin)),
          {
            "container": dyn(i),
            "resource": dyn(resource),
            "count": dyn(string(count)),
            "rules": dyn(variables.classes[variables.resources[resource]["class"]])
          })).flatten()
{{- end }}

{{/*
The match conditions of the policies on claims. Call it with a CEL expression for the claim's devices. The scheduler's claim
for extended resources is allocated already.
*/}}
{{- define "kerf.topology.claimConditions" -}}
- name: has-no-constraints
  expression: size({{ . }}.?constraints.orValue([])) == 0
- name: not-for-extended-resources
  expression: '!object.metadata.?annotations[?"resource.kubernetes.io/extended-resource-claim"].hasValue()'
- name: asks-for-several-of-a-class-with-rules
  expression: |-
    has(params.spec.classes) && {{ . }}.?requests.orValue([]).exists(r,
      (has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([])).exists(a,
        a.deviceClassName in params.spec.classes && a.?count.orValue(1) > 1))
{{- end }}

{{/* The variable "requests" has each request of `variables.devices` as a list of its alternatives. */}}
{{- define "kerf.topology.requests" -}}
- name: requests
  expression: |-
    variables.choice == "never" ? [] :
    variables.devices.?requests.orValue([]).filter(r, !r.?exactly.?adminAccess.orValue(false)).map(r,
      (has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([])).map(a, {
        "name": dyn(string(r.name) + (has(r.exactly) ? "" : "/" + string(a.name))),
        "class": dyn(a.deviceClassName),
        "count": dyn(a.?allocationMode.orValue("") == "All" ? "1" : string(a.?count.orValue(1))),
        "hasSelectors": dyn(size(a.?selectors.orValue([])) > 0),
        "rules": dyn(variables.classes[?a.deviceClassName].orValue({}))
      }))
{{- end }}
