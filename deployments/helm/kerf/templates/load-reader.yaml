{{- /* For operators who run `kubectl kerf top`. It is no ClusterRole, because a cluster-wide binding would open every pod's ports. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-load-reader
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kerf.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
