# The smallest MIG partition that has 19Gi, on any model of GPU.
# Pods that name the same claim share its partition.
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: at-least-19gi
spec:
  devices:
    requests:
      - name: mig
        exactly:
          deviceClassName: mig.nvidia.com
          selectors:
            - cel:
                expression: device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("19Gi")) >= 0
---
apiVersion: v1
kind: Pod
metadata:
  name: by-memory
spec:
  resourceClaims:
    - name: gpu
      resourceClaimName: at-least-19gi
  containers:
    - name: probe
      image: kerf.local/probe
      resources:
        claims:
          - name: gpu
