---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: plans.kerf.dev
spec:
  group: kerf.dev
  names:
    kind: Plan
    listKind: PlanList
    plural: plans
    singular: plan
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pod.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.pod.name
      name: Pod
      type: string
    - jsonPath: .spec.room.node
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .spec.expires
      name: Expires
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Plan makes room for one waiting pod by evicting others. Only
          kerf-controller writes Plans. Deleting one withdraws it.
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
            description: PlanSpec is what a Plan does.
            properties:
              after:
                description: After names the earlier plans on the same nodes that
                  this plan takes as done. It evicts only after they have.
                items:
                  type: string
                type: array
              dryRun:
                description: DryRun marks a plan that is only reported.
                type: boolean
              evictions:
                description: Evictions are the pods that must leave. There are none
                  if the plan only holds the room that other pods are leaving.
                items:
                  description: Eviction is a pod that must leave.
                  properties:
                    controller:
                      description: Controller is the UID of the pod's controller,
                        by which a replacement is recognized.
                      type: string
                    destination:
                      description: Destination is kept for the replacement of a pod
                        that is moved.
                      properties:
                        devices:
                          items:
                            description: DeviceReference names a device of a ResourceSlice,
                              or a share of one.
                            properties:
                              device:
                                type: string
                              driver:
                                type: string
                              pool:
                                type: string
                              share:
                                additionalProperties:
                                  format: int64
                                  type: integer
                                description: Share is what a share consumes of each
                                  of the device's capacities.
                                type: object
                            required:
                            - device
                            - driver
                            - pool
                            type: object
                          type: array
                        node:
                          type: string
                      required:
                      - devices
                      - node
                      type: object
                    kind:
                      description: EvictionKind is why a pod may be evicted.
                      enum:
                      - Preempt
                      - Move
                      type: string
                    pod:
                      description: PodReference names one pod, and not a later pod
                        of the same name.
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - name
                      - namespace
                      - uid
                      type: object
                  required:
                  - kind
                  - pod
                  type: object
                type: array
              expires:
                description: Expires is when the plan is withdrawn, if it has not
                  finished. It allows for the grace periods of the pods that leave.
                format: date-time
                type: string
              pod:
                description: Pod is the pod that waits.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - name
                - namespace
                - uid
                type: object
              priority:
                description: Priority is the pod's priority.
                format: int32
                type: integer
              room:
                description: Room is what the pod can have after the evictions.
                properties:
                  devices:
                    items:
                      description: DeviceReference names a device of a ResourceSlice,
                        or a share of one.
                      properties:
                        device:
                          type: string
                        driver:
                          type: string
                        pool:
                          type: string
                        share:
                          additionalProperties:
                            format: int64
                            type: integer
                          description: Share is what a share consumes of each of the
                            device's capacities.
                          type: object
                      required:
                      - device
                      - driver
                      - pool
                      type: object
                    type: array
                  node:
                    type: string
                required:
                - devices
                - node
                type: object
            required:
            - expires
            - pod
            - room
            type: object
            x-kubernetes-validations:
            - message: a plan cannot be changed; delete it to withdraw it
              rule: self == oldSelf
          status:
            description: PlanStatus is how far a Plan has come.
            properties:
              admittedAt:
                description: AdmittedAt is when a pod was last let in.
                format: date-time
                type: string
              closedAt:
                description: ClosedAt is when the last of ClosedNodes was tainted.
                format: date-time
                type: string
              closedNodes:
                description: ClosedNodes are the nodes that the plan keeps tainted.
                items:
                  type: string
                type: array
              displacedBy:
                description: DisplacedBy names the plan of higher priority for which
                  this plan was withdrawn, if any.
                type: string
              evictionsBegan:
                description: EvictionsBegan stays true once the plan has reached the
                  phase Evicting.
                type: boolean
              message:
                description: Message says what the plan waits for, or how it ended.
                type: string
              phase:
                description: Phase is empty until the room is reserved.
                enum:
                - Reserved
                - Evicting
                - Releasing
                - Placing
                - Replacing
                - Succeeded
                - Withdrawn
                - Expired
                - Proposed
                type: string
              refused:
                description: Refused is the UID of the pod that could not be evicted
                  or would not be replaced, if the plan was withdrawn for that.
                type: string
              since:
                description: Since is when the phase began.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
