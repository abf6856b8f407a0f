---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: usagereports.kerf.dev
spec:
  group: kerf.dev
  names:
    kind: UsageReport
    listKind: UsageReportList
    plural: usagereports
    singular: usagereport
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: UsageReport is a copy of one namespace's totals of one month,
          for those who may read only that namespace.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          days:
            description: Days are those on which the namespace held a device, in order.
            items:
              description: UsageDay has the totals of one day in UTC.
              properties:
                from:
                  description: From is the day's start, or the later time at which
                    accounting began.
                  format: date-time
                  type: string
                labelKeys:
                  description: LabelKeys are the labels that were recorded throughout
                    the day.
                  items:
                    type: string
                  type: array
                namespaces:
                  items:
                    description: NamespaceUsage has one namespace's totals of a day.
                    properties:
                      name:
                        description: Name is "(other)" for the sum of the namespaces
                          for which the day had no room.
                        type: string
                      rows:
                        items:
                          description: UsageRow has the totals of the devices that
                            agree in model, size and labels.
                          properties:
                            chipMillis:
                              description: ChipMillis counts a partition or a share
                                as its fraction of the chip's memory.
                              format: int64
                              type: integer
                            deviceMillis:
                              description: DeviceMillis counts each whole chip, partition
                                and share as one.
                              format: int64
                              type: integer
                            folded:
                              description: Folded says that the row stands for several,
                                and has only the labels that they had in common.
                              type: boolean
                            labels:
                              additionalProperties:
                                type: string
                              description: Labels are the recorded labels of the namespace,
                                or else of the pod.
                              type: object
                            memoryMiBSeconds:
                              description: MemoryMiBSeconds is the devices' memory,
                                multiplied by the time.
                              format: int64
                              type: integer
                            model:
                              description: Model is "(unknown)" if no ResourceSlice
                                described the device, and "(other)" if the row stands
                                for several models.
                              type: string
                            size:
                              description: Size is "whole", "pair", a profile, "share",
                                or a profile and " share". It can be "(unknown)" or
                                "(other)" too.
                              type: string
                            unobservedDeviceMillis:
                              description: UnobservedDeviceMillis is device time for
                                which claims may have been allocated. It is in none
                                of the other amounts.
                              format: int64
                              type: integer
                          required:
                          - model
                          - size
                          type: object
                        type: array
                      uid:
                        description: UID tells the namespace from others that have
                          had its name. It is empty if the namespace had gone already.
                        type: string
                    required:
                    - name
                    - rows
                    type: object
                  type: array
                unobservedMillis:
                  description: UnobservedMillis is the time in which claims could
                    come and go unseen. The totals lack such claims.
                  format: int64
                  type: integer
                until:
                  description: Until is the time up to which the day has been accounted.
                  format: date-time
                  type: string
              required:
              - from
              - until
              type: object
            type: array
          format:
            description: Format is as in a UsageRecord.
            format: int32
            type: integer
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
        required:
        - format
        type: object
    served: true
    storage: true
