vendor: ascend
family: "910C"
chipName: "Ascend910"
npuName: "9362"
boardID: 0xb1
memoryMiB: [65536, 65536]
total: {aiCores: 20, aiCPUs: 7, vpc: 9, venc: 0, vdec: 2, jpegd: 24, jpege: 4}
idleAICPUs: 6
reservedMiB: 4096
hccsGroup: 16
assumed:
  - the board id and the NPU name
  - the memory, AI CPUs and media engines of a die and of its templates
templates:
  - {name: vir05_1c_16g, aiCores: 5, aiCPUs: 1, vpc: 2, venc: 0, vdec: 0, jpegd: 6, jpege: 1}
  - {name: vir10_3c_32g, aiCores: 10, aiCPUs: 3, vpc: 4, venc: 0, vdec: 1, jpegd: 12, jpege: 2}
