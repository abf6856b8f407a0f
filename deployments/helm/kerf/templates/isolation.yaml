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
---
# A mistyped value would leave a namespace without isolation, and nobody would notice.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-isolation-label
  labels: {{- include "kerf.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: kerf.dev/isolation, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE]}
  validations:
    - expression: object.metadata.?labels[?"kerf.dev/isolation"].orValue("hardware") == "hardware"
      message: the label kerf.dev/isolation has only the value "hardware"; write that, or remove the label to allow shares
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-isolation-label
  labels: {{- include "kerf.labels" . | nindent 4 }}
spec:
  policyName: {{ .Release.Name }}-isolation-label
  validationActions: [Deny]
{{- end }}
