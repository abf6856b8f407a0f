---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: topologyrulesets.kerf.dev
spec:
  group: kerf.dev
  names:
    kind: TopologyRuleSet
    listKind: TopologyRuleSetList
    plural: topologyrulesets
    singular: topologyruleset
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TopologyRuleSet tells the chart's admission policies which requests for several chips to constrain or refuse.
          kerf-controller derives it from the cluster's hardware, and overwrites any change to its rules.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: TopologyRules are the rules of a cluster. A class or a resource
              that has none is left out.
            properties:
              classes:
                additionalProperties:
                  description: ClassRules are the rules for a number of devices of
                    one DeviceClass.
                  properties:
                    matchAttributes:
                      additionalProperties:
                        items:
                          type: string
                        type: array
                      description: MatchAttributes has, by count, the attributes that
                        the devices of such a request must have in common.
                      type: object
                    refusal:
                      description: Refusal says why no other count can work.
                      type: string
                    sizes:
                      description: Sizes are the counts that can work. If there are
                        none, any count can.
                      items:
                        type: integer
                      type: array
                    templates:
                      additionalProperties:
                        type: string
                      description: Templates has, by count, the ResourceClaimTemplate
                        that takes the place of such a limit.
                      type: object
                  type: object
                description: Classes has the rules by the name of the DeviceClass.
                type: object
              hardware:
                additionalProperties:
                  description: ClassHardware is what one DeviceClass selects.
                  properties:
                    chipSets:
                      description: ChipSets has each different set once. It is empty
                        if the class selects partitions.
                      items:
                        description: ChipSet describes the whole chips of one model
                          and topology on a node.
                        properties:
                          chips:
                            type: integer
                          groups:
                            description: Groups is the number of rings, modules or
                              cards that the chips lie in.
                            type: integer
                          topology:
                            description: Topology is the chips' attribute "topology".
                            type: string
                        required:
                        - chips
                        - groups
                        - topology
                        type: object
                      type: array
                    driver:
                      type: string
                    type:
                      description: Type is the devices' attribute "type".
                      type: string
                  required:
                  - driver
                  - type
                  type: object
                description: Hardware has what each class selects or has once selected,
                  so that a pool of nodes keeps its rules while it is empty.
                type: object
              resources:
                additionalProperties:
                  description: ResourceRules say whose rules apply to a limit on one
                    extended resource, and where they must not.
                  properties:
                    class:
                      description: Class is the DeviceClass that serves the resource.
                      type: string
                    devicePlugin:
                      description: DevicePlugin is set while a device plugin offers
                        the resource on some node.
                      type: boolean
                    scopedQuotaNamespaces:
                      description: ScopedQuotaNamespaces have a ResourceQuota with
                        scopes on the resource. It counts no claims, so their pods
                        keep their limits.
                      items:
                        type: string
                      type: array
                  required:
                  - class
                  type: object
                description: Resources has the extended resources that those classes
                  serve.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
