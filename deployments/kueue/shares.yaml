# For Kueue's configuration, beside dynamic.yaml: quota is the memory of shares.
# It needs Kueue 0.19, in which the feature gate below is alpha.
# Kueue cannot count shares and partitions in one mapping, so they have separate quotas.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
featureGates:
  KueueDRAIntegrationConsumableCapacity: true
resources:
  deviceClassMappings:
    - name: kerf.dev/shared-gpu-memory
      deviceClassNames:
        - shared.gpu.nvidia.com
        - shared.mig.nvidia.com
      sources:
        - capacity:
            name: memory
            driver: gpu.nvidia.com
            deviceSelector: {cel: {expression: "device.driver == 'gpu.nvidia.com'"}}
