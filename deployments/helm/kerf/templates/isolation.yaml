{{- /* This needs no controller. */}}
{{- if and .Values.admissionPolicy .Values.nvidia.enabled -}}
# Keeps the classes of twins out of the namespaces that want hardware isolation.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-hardware-isolation
  labels: {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kerf.dev/isolation: hardware}
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims, resourceclaimtemplates], operations: [CREATE]}
  validations:
    - expression: |-
        !dyn(object.spec).?spec.orValue(dyn(object.spec)).?devices.?requests.orValue([]).exists(r,
          (has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([])).exists(a,
            a.deviceClassName in ["shared.gpu.nvidia.com", "shared.mig.nvidia.com"]))
      message: >-
        the namespace has the label kerf.dev/isolation: hardware, so its claims get no shares; ask for a partition of the
        class mig.nvidia.com, or for a whole GPU
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-hardware-isolation
  labels: {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ .Release.Name }}-hardware-isolation
  validationActions: [Deny]
{{- end }}
