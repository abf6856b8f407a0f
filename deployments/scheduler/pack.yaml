# Settings for kube-scheduler that fill one node before the next, so that whole
# nodes stay free for large jobs. Merge them into the scheduler's --config file.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
    plugins:
      score:
        disabled:
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources:
              # These stand in for the devices of pods with claims, which this plugin does not score.
              - {name: cpu, weight: 1}
              - {name: memory, weight: 1}
              # A pod with one of these in its limits goes where most of that resource's devices are in use.
              # List those that your pods name. With any of them, the scheduler gathers all allocated devices for every
              # pod that it scores, and for a pod that names one it goes through the ResourceSlices for each node.
              - {name: nvidia.com/gpu, weight: 3}
              - {name: huawei.com/Ascend910, weight: 3}
              - {name: huawei.com/Ascend910B3, weight: 3}
      # By default, the pods of a Deployment are spread over nodes.
      - name: PodTopologySpread
        args:
          defaultingType: List
