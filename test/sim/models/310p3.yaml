vendor: ascend
family: "310P"
chipName: "310P3"
product: "Atlas 300I Pro"
boardID: 0x64
memoryMiB: [21527]
total: {aiCores: 8, aiCPUs: 7, vpc: 12, venc: 3, vdec: 12, jpegd: 16, jpege: 8}
assumed:
  - the board id
  - the memory, which is what HAMi configures
templates:
  - {name: vir01, aiCores: 1, aiCPUs: 1, vpc: 1, venc: 0, vdec: 1, jpegd: 2, jpege: 1}
  - {name: vir02, aiCores: 2, aiCPUs: 2, vpc: 3, venc: 1, vdec: 3, jpegd: 4, jpege: 2}
  - {name: vir02_1c, aiCores: 2, aiCPUs: 1, vpc: 3, venc: 0, vdec: 3, jpegd: 4, jpege: 2}
  - {name: vir04, aiCores: 4, aiCPUs: 4, vpc: 6, venc: 2, vdec: 6, jpegd: 8, jpege: 4}
  - {name: vir04_3c, aiCores: 4, aiCPUs: 3, vpc: 6, venc: 1, vdec: 6, jpegd: 8, jpege: 4}
  - {name: vir04_3c_ndvpp, aiCores: 4, aiCPUs: 3, vpc: 0, venc: 0, vdec: 0, jpegd: 0, jpege: 0}
  - {name: vir04_4c_dvpp, aiCores: 4, aiCPUs: 4, vpc: 12, venc: 3, vdec: 12, jpegd: 16, jpege: 8}
