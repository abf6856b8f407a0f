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
      schedulerName: hami-scheduler
      containers:
        - name: main
          image: kerf.local/probe # pinned elsewhere
          resources:
            limits:
              cpu: 100m
              nvidia.com/gpu: 1
              nvidia.com/gpumem: 9000 # the weights and the cache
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
            - &worker
              name: first
              image: kerf.local/probe
              resources:
                limits: {huawei.com/Ascend910B3: 1, huawei.com/Ascend910B3-memory: 16384}
            - <<: *worker
              name: second
---
apiVersion: v1
kind: Pod
metadata: {name: throttled}
spec:
  containers:
    - name: main
      image: kerf.local/probe
      resources:
        limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 3k, nvidia.com/gpucores: 30}
