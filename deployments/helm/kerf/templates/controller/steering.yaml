{{- if include "kerf.steering.enabled" . }}
{{- $name := printf "%s-steering" (include "kerf.controller.name" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
{{ include "kerf.controller.binding" (list $ "steering") }}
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
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: is-kerf-controller
      expression: request.userInfo.username == {{ include "kerf.controller.user" . | quote }}
  variables:
    - name: before
      expression: oldObject.metadata.?labels.orValue({})
    - name: after
      expression: object.metadata.?labels.orValue({})
  validations:
    - expression: >-
        variables.before.all(key, key == "kerf.dev/fullness" || key in variables.after) &&
        variables.after.all(key, key == "kerf.dev/fullness" || (key in variables.before && variables.before[key] == variables.after[key]))
      message: kerf-controller may change no label of a node but kerf.dev/fullness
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
