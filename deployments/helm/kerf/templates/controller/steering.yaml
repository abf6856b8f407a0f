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
    - name: to-be-scheduled
      expression: object.spec.?nodeName.orValue("") == ""
    - name: asks-for-devices
      expression: |-
        size(object.spec.?resourceClaims.orValue([])) > 0 ||
        {{- include "kerf.limitsHaveDevice" . | nindent 8 }} ||
        {{- include "kerf.conversion.asks" . | nindent 8 }}
    - name: has-no-preference-of-its-own
      expression: |-
        size(object.spec.?topologySpreadConstraints.orValue([])) == 0 &&
        size(object.spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])) == 0 &&
        size(object.spec.?affinity.?podAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])) == 0 &&
        size(object.spec.?affinity.?podAntiAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])) == 0
  variables:
    {{- /* Policies run in no fixed order, so a pod that is still to be converted counts as what it will be. */}}
    - name: converted
      expression: |-
        {{- include "kerf.conversion.pending" . | nindent 8 }}
    - name: forTheDefaultScheduler
      expression: |-
        object.spec.schedulerName == "default-scheduler" ||
        {{- include "kerf.conversion.namespaceTakesPart" . | nindent 8 }} &&
          (object.spec.schedulerName == "hami-scheduler" ||
           variables.converted && object.spec.schedulerName in {{ (include "kerf.conversion.settings" . | fromJson).replacedSchedulers | toJson }})
    - name: hami
      expression: object.metadata.?annotations[?"hami.io/node-scheduler-policy"].orValue("")
    - name: choice
      expression: |-
        !variables.forTheDefaultScheduler ? "none" : object.metadata.?annotations[?"kerf.dev/steering"].orValue(
          variables.hami == "spread" ? "spread" :
          variables.hami == "binpack" ? "pack" :
          namespaceObject.metadata.?labels[?"kerf.dev/steering"].orValue("pack"))
    {{- /*
    The scheduler scales the weights so that the best node that fits gets 200 points. A step of 15 is then at least 30
    points, against the 25 that LeastAllocated gives for a quarter of a node's CPU and memory. Any node in use is at least
    100 points ahead of an idle one, against at most 100 from LeastAllocated.

    A claim may be for another driver's device, so for a pod with claims the nodes without Kerf's chips count as full. That
    keeps such a pod from being drawn to Kerf's nodes. For a pod with limits they count as empty: a device plugin serves them.
    */}}
    - name: fullest
      expression: |-
        size(object.spec.?resourceClaims.orValue([])) > 0 || variables.converted ?
          {{- include "kerf.steering.term" (list 100 "NotIn" "empty" "next" "25" "50" "75") | nindent 10 }} :
          {{- include "kerf.steering.term" (list 100 "In" "100") | nindent 10 }}
    - name: fullerFirst
      expression: |-
        [
          variables.fullest,
          {{- include "kerf.steering.term" (list 85 "In" "75") | nindent 10 }},
          {{- include "kerf.steering.term" (list 70 "In" "50") | nindent 10 }},
          {{- include "kerf.steering.term" (list 55 "In" "25") | nindent 10 }},
          {{- include "kerf.steering.term" (list 5 "In" "next") | nindent 10 }}
        ]
    - name: emptierFirst
      expression: |-
        [
          {{- include "kerf.steering.term" (list 100 "NotIn" "25" "50" "75" "100") | nindent 10 }},
          {{- include "kerf.steering.term" (list 75 "In" "25") | nindent 10 }},
          {{- include "kerf.steering.term" (list 50 "In" "50") | nindent 10 }},
          {{- include "kerf.steering.term" (list 25 "In" "75") | nindent 10 }}
        ]
    {{- /* The labels that the replicas of one revision of a Deployment or a StatefulSet have in common. */}}
    - name: revision
      expression: '["pod-template-hash", "controller-revision-hash"].filter(key, key in object.metadata.?labels.orValue({}))'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          !(variables.choice in ["pack", "spread"]) ? [] :
          (has(object.spec.affinity) ? [] : [JSONPatch{op: "add", path: "/spec/affinity", value: {}}]) +
          (object.spec.?affinity.?nodeAffinity.hasValue() ? [] : [JSONPatch{op: "add", path: "/spec/affinity/nodeAffinity", value: {}}]) +
          [JSONPatch{
            op: "add",
            path: "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution",
            value: variables.choice == "pack" ? variables.fullerFirst : variables.emptierFirst
          }]
    {{- /*
    By default the scheduler spreads the pods of a Deployment, StatefulSet or Service over nodes and zones, with up to 200
    points, which no node affinity can outweigh. It does not for a pod that has a constraint of its own. For replicas, this
    constraint is the default one for zones. For other pods it counts no pod, and so favours no node.
    */}}
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          variables.choice != "pack" ? [] : [JSONPatch{op: "add", path: "/spec/topologySpreadConstraints", value: [{
            "topologyKey": dyn(size(variables.revision) > 0 ? "topology.kubernetes.io/zone" : "kubernetes.io/os"),
            "maxSkew": dyn(5),
            "whenUnsatisfiable": dyn("ScheduleAnyway"),
            "labelSelector": dyn({"matchLabels": size(variables.revision) > 0 ?
              {variables.revision[0]: string(object.metadata.labels[variables.revision[0]])} : {"kerf.dev/matches-no-pod": "true"}})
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
