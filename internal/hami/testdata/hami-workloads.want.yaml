apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: mig-9000mi
spec:
  spec:
    devices:
      requests:
        - firstAvailable:
            - count: 1
              deviceClassName: 1g.10gb.mig.nvidia.com
              name: 1g-10gb-mig
              selectors:
                - cel:
                    expression: device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('9000Mi')) >= 0
            - count: 1
              deviceClassName: 2g.10gb.mig.nvidia.com
              name: 2g-10gb-mig
              selectors:
                - cel:
                    expression: device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('9000Mi')) >= 0
            - count: 1
              deviceClassName: mig.nvidia.com
              name: mig
              selectors:
                - cel:
                    expression: device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('9000Mi')) >= 0
          name: device
---
# The model server.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      containers:
        - name: main
          image: kerf.local/probe # pinned elsewhere
          resources:
            limits:
              cpu: 100m
            claims:
              # the weights and the cache
              - name: main-mig
      resourceClaims:
        - name: main-mig
          resourceClaimTemplateName: mig-9000mi
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: ascend910b3-16384mi
spec:
  spec:
    devices:
      requests:
        - firstAvailable:
            - count: 1
              deviceClassName: vir10-3c-32g.vnpu.huawei.com
              name: vir10-3c-32g-vnpu
              selectors:
                - cel:
                    expression: device.capacity['npu.huawei.com'].memory.compareTo(quantity('16384Mi')) >= 0
                - cel:
                    expression: device.attributes['npu.huawei.com'].productName == 'Ascend910B3'
            - count: 1
              deviceClassName: vnpu.huawei.com
              name: vnpu
              selectors:
                - cel:
                    expression: device.capacity['npu.huawei.com'].memory.compareTo(quantity('16384Mi')) >= 0
                - cel:
                    expression: device.attributes['npu.huawei.com'].productName == 'Ascend910B3'
          name: device
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "@daily"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: first
              image: kerf.local/probe
              resources:
                claims:
                  - name: first-vnpu
            - name: second
              image: kerf.local/probe
              resources:
                claims:
                  - name: second-vnpu
          resourceClaims:
            - name: first-vnpu
              resourceClaimTemplateName: ascend910b3-16384mi
            - name: second-vnpu
              resourceClaimTemplateName: ascend910b3-16384mi
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: share-3000mi-30c
spec:
  spec:
    devices:
      requests:
        - exactly:
            capacity:
              requests:
                compute: "30"
                memory: 3000Mi
            count: 1
            deviceClassName: shared.gpu.nvidia.com
          name: device
---
apiVersion: v1
kind: Pod
metadata: {name: throttled}
spec:
  containers:
    - name: main
      image: kerf.local/probe
      resources:
        claims:
          - name: main-share
  resourceClaims:
    - name: main-share
      resourceClaimTemplateName: share-3000mi-30c
