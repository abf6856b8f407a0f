{{- if and (include "kerf.steering.enabled" .) (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") }}
{{- $name := printf "%s-steering" (include "kerf.controller.name" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  # A preference is never worth refusing a pod for.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: for-the-default-scheduler
      expression: object.spec.?nodeName.orValue("") == "" && object.spec.schedulerName == "default-scheduler"
    - name: asks-for-devices
      expression: |-
        size(object.spec.?resourceClaims.orValue([])) > 0 ||
        {{- include "kerf.limitsHaveDevice" . | nindent 8 }}
    - name: has-no-preference-of-its-own
      expression: |-
        size(object.spec.?topologySpreadConstraints.orValue([])) == 0 &&
        size(object.spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])) == 0 &&
        size(object.spec.?affinity.?podAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])) == 0 &&
        size(object.spec.?affinity.?podAntiAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])) == 0
    - name: wants-steering
      expression: |-
        {{- include "kerf.steering.choice" . | nindent 8 }} in ["pack", "spread"]
  variables:
    - name: packs
      expression: |-
        {{- include "kerf.steering.choice" . | nindent 8 }} == "pack"
    {{- /*
    The scheduler scales the weights so that the best node that fits gets 200 points. A step of 15 is then at least 30
    points, against the 25 that LeastAllocated gives for a quarter of a node's CPU and memory. Any node in use is at least
    110 points ahead of an empty one, against at most 100 from LeastAllocated.

    NotIn also matches nodes without Kerf's chips, so that a pod that claims another driver's device is not drawn to Kerf's.
    */}}
    - name: fullerFirst
      expression: |-
        [
          {{- include "kerf.steering.term" (list 100 "NotIn" "empty" "next" "25" "50" "75") | nindent 10 }},
          {{- include "kerf.steering.term" (list 85 "In" "75") | nindent 10 }},
          {{- include "kerf.steering.term" (list 70 "In" "50") | nindent 10 }},
          {{- include "kerf.steering.term" (list 55 "In" "25") | nindent 10 }},
          {{- include "kerf.steering.term" (list 40 "In" "next") | nindent 10 }}
        ]
    - name: emptierFirst
      expression: |-
        [
          {{- include "kerf.steering.term" (list 100 "NotIn" "25" "50" "75" "100") | nindent 10 }},
          {{- include "kerf.steering.term" (list 75 "In" "25") | nindent 10 }},
          {{- include "kerf.steering.term" (list 50 "In" "50") | nindent 10 }},
          {{- include "kerf.steering.term" (list 25 "In" "75") | nindent 10 }}
        ]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          (has(object.spec.affinity) ? [] : [JSONPatch{op: "add", path: "/spec/affinity", value: {}}]) +
          (object.spec.?affinity.?nodeAffinity.hasValue() ? [] : [JSONPatch{op: "add", path: "/spec/affinity/nodeAffinity", value: {}}]) +
          [JSONPatch{
            op: "add",
            path: "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution",
            value: variables.packs ? variables.fullerFirst : variables.emptierFirst
          }]
    {{- /*
    By default the scheduler spreads the pods of a Deployment, StatefulSet or Service, with up to 200 points, which no node
    affinity can outweigh. It does not for a pod that has a constraint of its own. This one counts no pod, so it favours no node.
    */}}
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          !variables.packs ? [] : [JSONPatch{op: "add", path: "/spec/topologySpreadConstraints", value: [{
            "topologyKey": dyn("kubernetes.io/hostname"),
            "maxSkew": dyn(1),
            "whenUnsatisfiable": dyn("ScheduleAnyway"),
            "labelSelector": dyn({"matchLabels": {"kerf.dev/matches-no-pod": "true"}})
          }]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
