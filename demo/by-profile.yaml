# A MIG partition of a named profile. Each pod that uses the template gets its own.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: mig-3g-40gb
spec:
  spec:
    devices:
      requests:
        - name: mig
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel:
                  expression: device.attributes["gpu.nvidia.com"].profile == "3g.40gb"
---
apiVersion: v1
kind: Pod
metadata:
  name: by-profile
spec:
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: mig-3g-40gb
  containers:
    - name: probe
      image: kerf.local/probe
      resources:
        claims:
          - name: gpu
