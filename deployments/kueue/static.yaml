# For Kueue's configuration, on nodes in static mode, whose devices have no
# counters: quota is a count of each size. Kueue takes up to 16 mappings.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources:
  deviceClassMappings:
    - {name: kerf.dev/gpu, deviceClassNames: [gpu.nvidia.com]}
    - {name: kerf.dev/mig-1g, deviceClassNames: [1g.5gb.mig.nvidia.com, 1g.10gb.mig.nvidia.com, 1g.20gb.mig.nvidia.com]}
    - {name: kerf.dev/mig-2g, deviceClassNames: [2g.10gb.mig.nvidia.com, 2g.20gb.mig.nvidia.com]}
    - {name: kerf.dev/mig-3g, deviceClassNames: [3g.20gb.mig.nvidia.com, 3g.40gb.mig.nvidia.com]}
    - {name: kerf.dev/mig-4g, deviceClassNames: [4g.20gb.mig.nvidia.com, 4g.40gb.mig.nvidia.com]}
    - {name: kerf.dev/mig-7g, deviceClassNames: [7g.40gb.mig.nvidia.com, 7g.80gb.mig.nvidia.com]}
    - {name: kerf.dev/npu, deviceClassNames: [npu.huawei.com]}
    - {name: kerf.dev/npu-pair, deviceClassNames: [npu-pair.huawei.com]}
    - {name: kerf.dev/vnpu-quarter, deviceClassNames: [vir05-1c-16g.vnpu.huawei.com]}
    - {name: kerf.dev/vnpu-half, deviceClassNames: [vir10-3c-32g.vnpu.huawei.com]}
