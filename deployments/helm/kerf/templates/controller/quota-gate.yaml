{{- if and (include "kerf.quota.enabled" .) (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") }}
{{- $name := printf "%s-quota-gate" (include "kerf.controller.name" .) -}}
# Under a quota on devices, keeps a pod that asks for devices from the scheduler until the controller has found it to fit.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  # A pod that escapes the gate still meets the policy quota-guard.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: ResourceQuota}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: under-a-quota-on-devices
      expression: params.?spec.?hard.orValue({}).exists(key, key in {{ include "kerf.quota.keys" . }})
    # An update keeps the gate and is not refused, so that an owner can still clear the list to lift gates of its own.
    - name: needs-the-gate
      expression: |-
        request.operation == "UPDATE" ?
          oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == "kerf.dev/quota") &&
          request.userInfo.username != {{ include "kerf.controller.user" . | quote }} :
          object.spec.?nodeName.orValue("") == "" && (size(object.spec.?resourceClaims.orValue([])) > 0 ||
          {{- include "kerf.limitsHaveDevice" . | nindent 10 }} ||
          {{- /* A class's implicit resource needs no limit. */}}
          (dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))).exists(c,
            c.?resources.?requests.orValue({}).exists(name,
              name.startsWith("deviceclass.resource.kubernetes.io/") && name in {{ include "kerf.extendedResources" . }})) ||
          {{- include "kerf.conversion.asks" . | nindent 10 }})
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == "kerf.dev/quota") ? [] :
          (has(object.spec.schedulingGates) ? [] : [JSONPatch{op: "add", path: "/spec/schedulingGates", value: []}]) +
          [JSONPatch{op: "add", path: "/spec/schedulingGates/-", value: {"name": "kerf.dev/quota"}}]
---
{{ include "kerf.quota.binding" (list $ "Mutating" $name) }}
{{- end }}
