apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://{{.ContainerdSocket}}
volumePluginDir: {{.VolumePluginDir}}

# Only the lab itself can reach the kubelet.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}

# The host's cgroups, swap, memory and disks are not the lab's to manage.
failCgroupV1: false
failSwapOn: false
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
localStorageCapacityIsolation: false
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100

# The registry is local.
registryPullQPS: 0
serializeImagePulls: false

# There is no firewall and no DNS. Naming a server spares every pod a warning.
clusterDNS: [10.96.0.10]
makeIPTablesUtilChains: false
resolvConf: ""

# Tests kill containers far more often than life does.
crashLoopBackOff: {maxContainerRestartPeriod: 1s}
