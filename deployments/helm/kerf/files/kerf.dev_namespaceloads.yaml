---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: namespaceloads.kerf.dev
spec:
  group: kerf.dev
  names:
    kind: NamespaceLoad
    listKind: NamespaceLoadList
    plural: namespaceloads
    singular: namespaceload
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .time
      name: Collected
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NamespaceLoad says how busy the devices of one namespace are, for users who may not ask the nodes.
          kerf-controller keeps one in each namespace that holds devices, and `kubectl kerf top` shows it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          devices:
            description: Devices has an entry for each whole chip, partition and share
              that is allocated to a claim of the namespace.
            items:
              description: HeldLoad is what one claim has of one device, and how busy
                that is.
              properties:
                claim:
                  type: string
                claimUID:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  type: string
                computePercent:
                  description: ComputePercent is the cap of a share that has one.
                  format: int64
                  type: integer
                device:
                  type: string
                driver:
                  type: string
                idleSince:
                  description: IdleSince is absent while the device is busy, and where
                    the hardware does not tell.
                  format: date-time
                  type: string
                memoryBytes:
                  format: int64
                  type: integer
                memoryUsedBytes:
                  format: int64
                  type: integer
                problem:
                  description: Problem says why the device has no reading.
                  type: string
                profile:
                  description: Profile is that of a partition, "whole" or "pair".
                    Like MemoryBytes, it is known only for a device that is published.
                  type: string
                shareID:
                  type: string
                utilizationPercent:
                  format: int32
                  type: integer
              required:
              - claim
              - claimUID
              - device
              - driver
              type: object
            maxItems: 1000
            type: array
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
          omitted:
            description: Omitted counts the devices for which the list has no room.
            format: int32
            type: integer
          time:
            description: Time is when the figures were collected. They are not written
              again while they stay about the same.
            format: date-time
            type: string
          validUntil:
            description: ValidUntil is when a controller that runs will long have
              written the object again. After it, the figures are stale.
            format: date-time
            type: string
        required:
        - time
        - validUntil
        type: object
    served: true
    storage: true
    subresources: {}
