{{- if include "kerf.controller.enabled" . }}
{{- $name := printf "%s-room" (include "kerf.controller.name" .) }}
{{- $room := dig "controller" "room" dict .Values.AsMap }}
{{- $evicts := and (or (dig "preemption" true $room) (dig "moves" true $room)) (not (dig "dryRun" false $room)) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  # With preemption and moves switched off, these rights remain, to withdraw the plans that were under way.
  - apiGroups: [kerf.dev]
    resources: [plans]
    verbs: [list, watch, create, delete]
  - apiGroups: [kerf.dev]
    resources: [plans/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [deletecollection]
  {{- if $evicts }}
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
---
{{ include "kerf.controller.binding" (list $ "room") }}
{{- if .Values.admissionPolicy }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes, pods], operations: [UPDATE]}
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], resources: [devicetaintrules], operations: [CREATE, DELETE]}
  matchConditions:
    - name: is-kerf-controller
      expression: request.userInfo.username == "{{ include "kerf.controller.user" . }}"
  validations:
    - expression: >-
        request.resource.resource != "nodes" ||
        object.spec.?taints.orValue([]).filter(t, t.key != "kerf.dev/reserved" || t.effect != "NoSchedule") ==
        oldObject.spec.?taints.orValue([]).filter(t, t.key != "kerf.dev/reserved" || t.effect != "NoSchedule")
      message: kerf-controller may change no taint of a node but kerf.dev/reserved:NoSchedule
    - expression: >-
        request.resource.resource != "pods" ||
        object.spec.?tolerations.orValue([]).all(t,
        t.?key.orValue("") == "kerf.dev/reserved" || t in oldObject.spec.?tolerations.orValue([]))
      message: kerf-controller may add no toleration to a pod but that of kerf.dev/reserved
    - expression: >-
        request.resource.resource != "pods" ||
        object.spec.containers == oldObject.spec.containers &&
        object.spec.?initContainers.orValue([]) == oldObject.spec.?initContainers.orValue([])
      message: kerf-controller may not change the containers of a pod
    - expression: >-
        request.resource.resource != "devicetaintrules" ||
        [request.operation == "DELETE" ? oldObject : object].all(rule,
        rule.spec.taint.key == "kerf.dev/reserved" && rule.spec.taint.effect == "NoSchedule")
      message: kerf-controller may write no DeviceTaintRule but those of kerf.dev/reserved:NoSchedule
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
