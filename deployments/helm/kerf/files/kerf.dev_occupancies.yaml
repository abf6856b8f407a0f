---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: occupancies.kerf.dev
spec:
  group: kerf.dev
  names:
    kind: Occupancy
    listKind: OccupancyList
    plural: occupancies
    singular: occupancy
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Occupancy says which devices are taken, and not by whom. It stands in for the claims, pods, Nodes and DeviceTaintRules
          that a tenant may not read. kerf-controller spreads the cluster over several of these objects, and overwrites any change.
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
          lease:
            description: Lease is the controller's. While nobody renews that Lease,
              the object may be out of date.
            properties:
              name:
                type: string
              namespace:
                type: string
            required:
            - name
            - namespace
            type: object
          metadata:
            type: object
          nodes:
            items:
              description: |-
                NodeOccupancy is what decides whether a pod may run on a node. A value of a label or of a taint that is the name of a
                namespace is replaced by its digest. A node that cannot serve any device has only its name, and the taints of a node that is not ready.
              properties:
                allocatable:
                  additionalProperties:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  description: ResourceList is a set of (resource name, quantity)
                    pairs.
                  type: object
                available:
                  additionalProperties:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  description: Available is what the node's pods leave of its CPU,
                    its memory and its number of pods.
                  type: object
                labels:
                  additionalProperties:
                    type: string
                  type: object
                name:
                  type: string
                taints:
                  items:
                    description: Taint is the taint of a node or of a device.
                    properties:
                      effect:
                        type: string
                      key:
                        type: string
                      value:
                        type: string
                    required:
                    - effect
                    - key
                    type: object
                  type: array
                unschedulable:
                  type: boolean
              required:
              - name
              type: object
            type: array
          pools:
            items:
              description: PoolOccupancy is what claims hold of one resource pool.
              properties:
                devices:
                  description: Devices are those that a claim has to itself.
                  items:
                    type: string
                  type: array
                driver:
                  type: string
                name:
                  type: string
                shares:
                  items:
                    description: ShareOccupancy is one share of a device.
                    properties:
                      consumed:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        type: object
                      device:
                        type: string
                      digest:
                        description: Digest is that of the share's ID, by which a
                          tenant recognizes a share of its own.
                        type: string
                    required:
                    - device
                    - digest
                    type: object
                  type: array
              required:
              - driver
              - name
              type: object
            type: array
          shards:
            description: Shards is how many Occupancies describe the cluster together.
            type: integer
          taints:
            items:
              description: RuleTaint is a taint that DeviceTaintRules put on devices.
                An empty Driver, Pool or Devices selects all.
              properties:
                chip:
                  description: Chip is the chip that a cordon is for.
                  type: string
                devices:
                  items:
                    type: string
                  type: array
                driver:
                  type: string
                effect:
                  type: string
                key:
                  type: string
                pool:
                  type: string
                reservedFor:
                  description: ReservedFor is the digest of the UID of the pod for
                    which a plan keeps the devices.
                  type: string
                value:
                  type: string
              required:
              - effect
              - key
              type: object
            type: array
        required:
        - lease
        - shards
        type: object
    served: true
    storage: true
