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
      # The scheduler does not score claims, so CPU and memory stand in for them.
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
      # By default, the pods of a Deployment are spread over nodes.
      - name: PodTopologySpread
        args:
          defaultingType: List
