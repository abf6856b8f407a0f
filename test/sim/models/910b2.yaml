vendor: ascend
family: "910B"
chipName: "910B2"
boardID: 0x30
memoryMiB: [65536]
total: {aiCores: 24, aiCPUs: 6, vpc: 10, venc: 0, vdec: 2, jpegd: 28, jpege: 4}
reservedMiB: 4096
hccsGroup: 8
assumed:
  - which of the boards with these templates it is
  - the AI CPUs and media engines
templates:
  - {name: vir06_1c_16g, aiCores: 6, aiCPUs: 1, vpc: 2, venc: 0, vdec: 0, jpegd: 7, jpege: 1}
  - {name: vir12_3c_32g, aiCores: 12, aiCPUs: 3, vpc: 5, venc: 0, vdec: 1, jpegd: 14, jpege: 2}
