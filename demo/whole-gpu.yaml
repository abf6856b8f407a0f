# A whole GPU.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: whole-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
---
apiVersion: v1
kind: Pod
metadata:
  name: whole-gpu
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: whole-gpu
  containers:
    - name: probe
      image: kerf.local/probe
      resources:
        claims:
          - name: gpu
