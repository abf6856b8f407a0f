# Two pods that each have 6Gi and a fifth of the compute of an L4, which has no partitions.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: share-6gi-20c
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: shared.gpu.nvidia.com
            selectors:
              - cel:
                  expression: device.attributes["gpu.nvidia.com"].productName == "NVIDIA L4"
            capacity:
              requests:
                memory: 6Gi
                compute: 20
---
apiVersion: v1
kind: Pod
metadata:
  name: share-a
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: share-6gi-20c
  containers:
    - name: probe
      image: kerf.local/probe
      resources:
        claims:
          - name: gpu
---
apiVersion: v1
kind: Pod
metadata:
  name: share-b
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: share-6gi-20c
  containers:
    - name: probe
      image: kerf.local/probe
      resources:
        claims:
          - name: gpu
