{{- if and (include "kerf.topology.enabled" .) (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") }}
{{- $name := printf "%s-claims" (include "kerf.topology.name" .) -}}
# Adds constraints to a claim for several whole chips that has none.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  # Without the rules, a claim is admitted as it is.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: kerf.dev/v1alpha1, kind: TopologyRuleSet}
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims], operations: [CREATE]}
  matchConditions:
    {{- include "kerf.topology.claimConditions" "object.spec.devices" | nindent 4 }}
  variables:
    {{- include "kerf.topology.variables" . | nindent 4 }}
    - name: devices
      expression: object.spec.devices
    {{- include "kerf.topology.requests" . | nindent 4 }}
    # A request with selectors may name chips that could never meet a constraint.
    - name: constraints
      expression: |-
        variables.requests.flatten().filter(a, !a.hasSelectors).map(a,
          a.rules.?matchAttributes[?a.count].orValue([]).map(attribute,
            {"requests": dyn([a.name]), "matchAttribute": dyn(attribute)})).flatten()
  mutations:
    # The API allows 32 constraints.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          size(variables.constraints) == 0 || size(variables.constraints) > 32 ? [] :
          [JSONPatch{op: "add", path: "/spec/devices/constraints", value: variables.constraints}]
---
{{ include "kerf.topology.binding" (list $ "Mutating" $name) }}
{{- end }}
