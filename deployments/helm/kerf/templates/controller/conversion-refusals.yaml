{{- if include "kerf.conversion.enabled" . }}
{{- $name := printf "%s-conversion" (include "kerf.controller.name" .) -}}
# Refuses a pod that the conversion has marked, with the reason that the mark gives.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: '!object.metadata.?annotations[?"kerf.dev/refused"].hasValue()'
      messageExpression: string(object.metadata.annotations["kerf.dev/refused"])
---
{{ include "kerf.conversion.binding" (list $ "Validating" $name) }}
{{- end }}
