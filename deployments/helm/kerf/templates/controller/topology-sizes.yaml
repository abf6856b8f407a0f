{{- if include "kerf.topology.enabled" . }}
{{- $name := printf "%s-pod-sizes" (include "kerf.topology.name" .) }}
{{- $override := " To be admitted all the same, set the annotation kerf.dev/topology: never" -}}
# Refuses a limit that works on none of the cluster's hardware.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  {{- include "kerf.topology.podPolicy" . | nindent 2 }}
    - name: refused
      expression: variables.limits.filter(l, has(l.rules.sizes) && !l.rules.sizes.exists(n, string(n) == l.count))
    # The devices of which a container can have only one.
    - name: single
      expression: variables.limits.filter(l, l.rules.?sizes.orValue([]) == [1])
    - name: doubled
      expression: variables.single.filter(l, variables.single.exists(other, other.container == l.container && other.resource != l.resource))
  validations:
    - expression: size(variables.refused) == 0
      messageExpression: >-
        string(variables.refused[0].resource) + ": " + string(variables.refused[0].count) + " cannot work: " +
        string(variables.refused[0].rules.refusal) + ".{{ $override }}"
    - expression: size(variables.doubled) == 0
      messageExpression: >-
        variables.doubled.map(l, string(l.resource)).join(" with ") + " cannot work: " +
        string(variables.doubled[0].rules.refusal) + ".{{ $override }}"
---
{{ include "kerf.topology.binding" (list $ "Validating" $name) }}
---
{{- $name = printf "%s-claim-sizes" (include "kerf.topology.name" .) }}
{{- $devices := "dyn(object.spec).?spec.orValue(dyn(object.spec)).devices" }}
# Refuses a claim or a template with a request of which no alternative works on the cluster's hardware.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  # Without the rules, a claim is admitted as it is.
  failurePolicy: Ignore
  paramKind: {apiVersion: kerf.dev/v1alpha1, kind: TopologyRuleSet}
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims, resourceclaimtemplates], operations: [CREATE]}
  matchConditions:
    # A template's claims get the annotations in its spec.
    - name: not-a-template-that-opts-out
      expression: dyn(object.spec).?metadata.?annotations[?"kerf.dev/topology"].orValue("") != "never"
    # A template was checked when it was created, or is older than the rules and must go on working.
    - name: not-from-a-template
      expression: '!object.metadata.?annotations[?"resource.kubernetes.io/pod-claim-name"].hasValue()'
    {{- include "kerf.topology.claimConditions" $devices | nindent 4 }}
  variables:
    {{- include "kerf.topology.variables" . | nindent 4 }}
    - name: devices
      expression: {{ $devices }}
    {{- include "kerf.topology.requests" . | nindent 4 }}
    - name: refused
      expression: |-
        variables.requests.filter(alternatives, alternatives.all(a,
          has(a.rules.sizes) && !a.rules.sizes.exists(n, string(n) == a.count))).flatten()
  validations:
    - expression: size(variables.refused) == 0
      messageExpression: >-
        string(variables.refused[0].count) + " devices of the class " + string(variables.refused[0]["class"]) + " cannot work: " +
        string(variables.refused[0].rules.refusal) +
        ".{{ $override }} on the claim, or in a template's spec.metadata"
---
{{ include "kerf.topology.binding" (list $ "Validating" $name) }}
{{- end }}
