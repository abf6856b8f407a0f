# A quarter of an Ascend 910B3, by the name of its template.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: quarter-npu
spec:
  spec:
    devices:
      requests:
        - name: vnpu
          exactly:
            deviceClassName: vnpu.huawei.com
            selectors:
              - cel:
                  expression: device.attributes["npu.huawei.com"].profile == "vir05_1c_16g"
---
apiVersion: v1
kind: Pod
metadata:
  name: vnpu
spec:
  resourceClaims:
    - name: npu
      resourceClaimTemplateName: quarter-npu
  containers:
    - name: probe
      image: kerf.local/probe
      resources:
        claims:
          - name: npu
