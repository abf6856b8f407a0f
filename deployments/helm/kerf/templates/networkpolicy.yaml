{{- if dig "networkPolicy" "enabled" false .Values.AsMap -}}
# The metrics and the load name the pods of all namespaces, and are served without authentication.
# The kubelet's probes need no rule, since no NetworkPolicy keeps a node from its own pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kerf.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/instance: {{ quote .Release.Name }}}
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [kerf, kerf-controller]}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 8080}]
      from:
        {{- /* This peer stays even without a controller, because a rule without peers admits everybody. */}}
        - podSelector:
            matchLabels: {{- include "kerf.controller.selector" . | nindent 14 }}
        {{- range .Values.networkPolicy.from }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
