vendor: ascend
family: "910B"
chipName: "910B3"
boardID: 0x32
memoryMiB: [65536]
total: {aiCores: 20, aiCPUs: 7, vpc: 9, venc: 0, vdec: 2, jpegd: 24, jpege: 4}
idleAICPUs: 6
reservedMiB: 4096
hccsGroup: 8
assumed:
  - which of the boards with these templates it is
  - the AI CPUs of an idle chip
  - that it can come with the 32 GB names
templates:
  - {name: vir05_1c_16g, aiCores: 5, aiCPUs: 1, vpc: 2, venc: 0, vdec: 0, jpegd: 6, jpege: 1}
  - {name: vir10_3c_32g, aiCores: 10, aiCPUs: 3, vpc: 4, venc: 0, vdec: 1, jpegd: 12, jpege: 2}
templates32g:
  - {name: vir05_1c_8g, aiCores: 5, aiCPUs: 1, vpc: 2, venc: 0, vdec: 0, jpegd: 6, jpege: 1}
  - {name: vir10_3c_16g, aiCores: 10, aiCPUs: 3, vpc: 4, venc: 0, vdec: 1, jpegd: 12, jpege: 2}
  - {name: vir10_3c_16g_nm, aiCores: 10, aiCPUs: 3, vpc: 0, venc: 0, vdec: 0, jpegd: 0, jpege: 0}
  - {name: vir10_4c_16g_m, aiCores: 10, aiCPUs: 4, vpc: 9, venc: 0, vdec: 2, jpegd: 24, jpege: 4}
