{{- if or (include "kerf.topology.enabled" .) (include "kerf.conversion.enabled" .) }}
{{- $name := printf "%s-templates" (include "kerf.controller.name" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [list, watch, create, delete]
---
{{ include "kerf.controller.binding" (list $ "templates") }}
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
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaimtemplates], operations: [CREATE, DELETE]}
  matchConditions:
    - name: is-kerf-controller
      expression: request.userInfo.username == {{ include "kerf.controller.user" . | quote }}
  variables:
    - name: template
      expression: 'request.operation == "DELETE" ? oldObject : object'
  validations:
    - expression: >-
        variables.template.metadata.name.startsWith("kerf-") &&
        variables.template.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "kerf-controller"
      message: kerf-controller may create and delete only its own templates, which are named kerf-* and labelled as managed by it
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
