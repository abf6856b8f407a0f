# The names and figures of HAMi's default device config that need correcting.
apiVersion: v1
kind: ConfigMap
metadata: {name: hami-scheduler-device}
data:
  device-config.yaml: |
    nvidia:
      deviceSplitCount: 10
      migProfileAllowlist:
        - {models: [A100-SXM4-80GB, A100-80GB-PCIe], profiles: [1g.10gb, 7g.79gb]}
        - {models: [H100-PCIE-80GB, H100-SXM5-80GB], profiles: [1g.10gb, 2g.20gb, 3g.40gb, 7g.80gb]}
        - {models: [H20, H100 on GH200], profiles: [1g.12gb, 7g.96gb]}
        - {models: [H200 NVL, H200-SXM5], profiles: [1g.18gb, 2g.35gb, 3g.71gb, 7g.141gb]}
      knownMigGeometries:
        - models: [A30]
          allowedGeometries: [[{name: 1g.6gb, memory: 6144, count: 4}], [{name: 2g.12gb, memory: 12288, count: 2}]]
    hygon: {resourceCountName: hygon.com/dcunum}
    vnpus:
      configs:
        - {chipName: 910A, commonWord: Ascend910A, templates: [{name: vir02, memory: 2184}]}
        - {chipName: 910B2, commonWord: Ascend910B2, templates: [{name: vir03_1c_8g, memory: 8192}, {name: vir06_1c_16g, memory: 16384}]}
