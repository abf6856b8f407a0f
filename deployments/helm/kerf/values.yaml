image:
  # No image is published. Build one with the Dockerfile, and name it here.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Kerf runs on every node unless this narrows it down, and idles where there are no chips.
nodeSelector: {}
affinity: {}
tolerations:
  - operator: Exists

# The rules of docs/configuration.md. Edits apply without a restart.
rules: []
# Or a whole configuration file: --set-file configFile=kerf.yaml
configFile: ""

nvidia:
  enabled: true
  # Where on the host the driver is installed.
  driverRoot: /
  # Kerf lets go of the driver while the node's labels match this selector.
  pauseSelector: ""
  # Each gets a DeviceClass such as 1g.10gb.mig.nvidia.com, with the extended
  # resource nvidia.com/mig-1g.10gb. These are those of the A100 and the H100.
  profiles: [1g.5gb, 1g.10gb, 1g.20gb, 2g.10gb, 2g.20gb, 3g.20gb, 3g.40gb, 4g.20gb, 4g.40gb, 7g.40gb, 7g.80gb]

ascend:
  enabled: true
  driverRoot: /
  pauseSelector: ""
  # Each gets a DeviceClass of whole chips such as ascend910b3.npu.huawei.com,
  # with the extended resource huawei.com/Ascend910B3.
  models: [Ascend310P3, Ascend910A, Ascend910B2, Ascend910B3, Ascend910B4, Ascend910B4-1]
  # Each gets a DeviceClass such as vir05-1c-16g.vnpu.huawei.com.
  profiles: [vir05_1c_16g, vir10_3c_32g]

deviceClasses:
  # The names of classes not to install.
  disabled: []
  # By class, a name in place of the default, or "" for none.
  extendedResourceNames:
    ascend310p3.npu.huawei.com: huawei.com/Ascend310P

# Confines each node's Kerf to that node's ResourceSlices.
admissionPolicy: true

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For all three, such as the labels by which your Prometheus selects them.
  labels: {}

# Replaces Kerf with `kerf cleanup` on its nodes, as the last step before uninstalling.
cleanup: false

kubeletDir: /var/lib/kubelet
cdiDir: /var/run/cdi
# More flags, by their environment variables, such as KERF_V: "2".
env: {}

# How many nodes an update works on at once. On each, the new Kerf starts before the old one ends.
maxSurge: 10%
priorityClassName: system-node-critical
resources:
  requests: {cpu: 50m, memory: 128Mi}
podAnnotations: {}
extraVolumes: []
extraVolumeMounts: []
