{{- $retry := dig "controller" "healing" "retryPrepare" true .Values.AsMap }}
{{- $replace := dig "controller" "healing" "replaceStuckPods" true .Values.AsMap }}
{{- if and (include "kerf.controller.enabled" .) (or $retry $replace) }}
{{- $name := printf "%s-healing" (include "kerf.controller.name" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  {{- if $retry }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
  {{- if $replace }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To see whether a Job would replace its pod.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  {{- end }}
---
{{ include "kerf.controller.binding" (list $ "healing") }}
{{- if and $retry .Values.admissionPolicy }}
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
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: is-kerf-controller
      expression: request.userInfo.username == "{{ include "kerf.controller.user" . }}"
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        variables.after.all(key, key.startsWith("kerf.dev/") || key in variables.before && variables.before[key] == variables.after[key]) &&
        variables.before.all(key, key.startsWith("kerf.dev/") || key in variables.after)
      message: kerf-controller may change only those annotations of a pod that start with kerf.dev/
    - expression: >-
        object.spec.containers.map(c, c.image) == oldObject.spec.containers.map(c, c.image) &&
        object.spec.?initContainers.orValue([]).map(c, c.image) == oldObject.spec.?initContainers.orValue([]).map(c, c.image)
      message: kerf-controller may not change the images of a pod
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
