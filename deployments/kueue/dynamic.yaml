# For Kueue's configuration, on nodes in dynamic mode: quota is device memory.
# It needs Kueue 0.19, or 0.18 with KueueDRAIntegrationPartitionableDevices on.
# A mapping has up to 8 classes, so swap in those that your workloads name.
# Kueue refuses a claim for any other.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources:
  deviceClassMappings:
    - name: kerf.dev/gpu-memory
      deviceClassNames:
        - gpu.nvidia.com
        - mig.nvidia.com
        - 1g.10gb.mig.nvidia.com
        - 1g.20gb.mig.nvidia.com
        - 2g.20gb.mig.nvidia.com
        - 3g.40gb.mig.nvidia.com
        - 4g.40gb.mig.nvidia.com
        - 7g.80gb.mig.nvidia.com
      sources:
        - counter:
            name: memory
            driver: gpu.nvidia.com
            deviceSelector: {cel: {expression: "device.driver == 'gpu.nvidia.com'"}}
    - name: kerf.dev/npu-memory
      deviceClassNames:
        - npu.huawei.com
        - npu-pair.huawei.com
        - vnpu.huawei.com
        - ascend310p3.npu.huawei.com
        - ascend910b2.npu.huawei.com
        - ascend910b3.npu.huawei.com
        - vir05-1c-16g.vnpu.huawei.com
        - vir10-3c-32g.vnpu.huawei.com
      sources:
        - counter:
            name: memory
            driver: npu.huawei.com
            deviceSelector: {cel: {expression: "device.driver == 'npu.huawei.com'"}}
