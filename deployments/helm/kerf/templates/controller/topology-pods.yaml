{{- if and (include "kerf.topology.enabled" .) (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") }}
{{- $name := printf "%s-pods" (include "kerf.topology.name" .) -}}
# Turns a limit that needs a constraint into a claim from one of the controller's templates.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kerf.controller.labels" . | nindent 4 }}
spec:
  reinvocationPolicy: IfNeeded
  {{- include "kerf.topology.podPolicy" . | nindent 2 }}
    # The limits of the init containers that are not sidecars.
    - name: shortLived
      expression: >-
        variables.limits.filter(l,
        l.container < variables.firstMain && variables.containers[l.container].?restartPolicy.orValue("") != "Always")
    # A quota with scopes counts no claims, so a limit under one stays, whatever the pod has chosen.
    - name: constrained
      expression: |-
        variables.limits.filter(l, !(l in variables.shortLived) && l.count in l.rules.?templates.orValue({}) &&
          !(request.namespace in variables.resources[l.resource].?scopedQuotaNamespaces.orValue([])))
    # The limits that each become a claim. As in the scheduler, an init container borrows the chips of a container that
    # starts after it. If one cannot, the resource stays a limit, since the pod would otherwise need more chips. A request
    # that differs from its limit stays too, for the API server to refuse. Kueue charges a plain pod by its limits.
    - name: lenders
      expression: |-
        variables.choice != "always" && "kueue.x-k8s.io/queue-name" in object.metadata.?labels.orValue({}) ? [] :
        variables.constrained.filter(l,
          variables.shortLived.all(s, s.resource != l.resource || variables.constrained.exists(lender,
            lender.resource == s.resource && lender.container > s.container && int(lender.count) >= int(s.count))) &&
          variables.limits.all(other,
            string(variables.containers[other.container].resources.?requests[?other.resource].orValue("")) == other.count))
    # Numbered on from the pod's own claims, which may be those of an earlier conversion.
    - name: claims
      expression: |-
        variables.lenders.transformList(i, l, {
          "name": "kerf-chips-" + string(size(object.spec.?resourceClaims.orValue([])) + i),
          "resourceClaimTemplateName": string(l.rules.templates[l.count])
        })
    # Each limit to clear, with the claim that takes its place.
    - name: replaced
      expression: |-
        variables.limits.map(l, {
          "limit": dyn(l),
          "claims": dyn(variables.lenders.transformList(i, lender,
            lender == l || l in variables.shortLived &&
              lender.resource == l.resource && lender.container > l.container && int(lender.count) >= int(l.count),
            variables.claims[i].name))
        }).filter(r, size(r.claims) > 0)
    # A LimitRange would fill in a missing amount again, so the amount becomes zero. But a kubelet that has lately had a
    # device plugin for the resource refuses even a zero, so during a migration the amount is removed.
    - name: cleared
      expression: |-
        variables.replaced.map(r, ["/limits/", "/requests/"].map(field, {
          "path": dyn(variables.paths[r.limit.container] + field + string(r.limit.resource).replace("/", "~1")),
          "remove": dyn(has(variables.resources[r.limit.resource].devicePlugin))
        })).flatten()
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          size(variables.claims) == 0 ? [] :
          (has(object.spec.resourceClaims) ? [] : [JSONPatch{op: "add", path: "/spec/resourceClaims", value: []}]) +
          variables.claims.map(claim, JSONPatch{op: "add", path: "/spec/resourceClaims/-", value: claim}) +
          variables.replaced.filter(r, !has(variables.containers[r.limit.container].resources.claims)).map(r,
            JSONPatch{op: "add", path: variables.paths[r.limit.container] + "/claims", value: []}) +
          variables.replaced.map(r,
            JSONPatch{op: "add", path: variables.paths[r.limit.container] + "/claims/-", value: {"name": r.claims[0]}}) +
          variables.cleared.map(c, c.remove ? JSONPatch{op: "remove", path: c.path} : JSONPatch{op: "replace", path: c.path, value: "0"})
---
{{ include "kerf.topology.binding" (list $ "Mutating" $name) }}
{{- end }}
