# No call lists a chip's templates, so they are data. The first table that
# matches a chip is its own. A template's memory is what a workload can use on
# a chip with the table's memory, and is scaled to what the real chip reports.

- family: 310P
  memory: 48Gi
  engines: {aiCPUs: 7, vpc: 12, venc: 3, vdec: 12, jpegd: 16, jpege: 8}
  templates:
    - {name: vir01,          aiCores: 1, aiCPUs: 1, memory: 6Gi,  vpc: 1,  venc: 0, vdec: 1,  jpegd: 2,  jpege: 1}
    - {name: vir02,          aiCores: 2, aiCPUs: 2, memory: 12Gi, vpc: 3,  venc: 1, vdec: 3,  jpegd: 4,  jpege: 2}
    - {name: vir02_1c,       aiCores: 2, aiCPUs: 1, memory: 12Gi, vpc: 3,  venc: 0, vdec: 3,  jpegd: 4,  jpege: 2}
    - {name: vir04,          aiCores: 4, aiCPUs: 4, memory: 24Gi, vpc: 6,  venc: 2, vdec: 6,  jpegd: 8,  jpege: 4}
    - {name: vir04_3c,       aiCores: 4, aiCPUs: 3, memory: 24Gi, vpc: 6,  venc: 1, vdec: 6,  jpegd: 8,  jpege: 4}
    - {name: vir04_3c_ndvpp, aiCores: 4, aiCPUs: 3, memory: 24Gi}
    - {name: vir04_4c_dvpp,  aiCores: 4, aiCPUs: 4, memory: 24Gi, vpc: 12, venc: 3, vdec: 12, jpegd: 16, jpege: 8}

# Only the AI cores decide what fits, whether the chip has 30 or 32.
- family: 910A
  memory: 32Gi
  engines: {aiCPUs: 14}
  enginesAreShared: true
  templates:
    - {name: vir02, aiCores: 2,  aiCPUs: 1, memory: 2Gi}
    - {name: vir04, aiCores: 4,  aiCPUs: 1, memory: 4Gi}
    - {name: vir08, aiCores: 8,  aiCPUs: 3, memory: 8Gi}
    - {name: vir16, aiCores: 16, aiCPUs: 7, memory: 16Gi}

- &cores24
  family: 910B
  minCores: 24
  memory: 64Gi
  engines: {aiCPUs: 6, vpc: 10, vdec: 2, jpegd: 28, jpege: 4}
  templates:
    - {name: vir06_1c_16g, aiCores: 6,  aiCPUs: 1, memory: 15Gi, vpc: 2, vdec: 0, jpegd: 7,  jpege: 1}
    - {name: vir12_3c_32g, aiCores: 12, aiCPUs: 3, memory: 30Gi, vpc: 5, vdec: 1, jpegd: 14, jpege: 2}

# An idle 20-core chip reports 6 AI CPUs, and 7 once it has a vNPU. Some boards
# and drivers take only the names of the 32 GB chip, for twice the memory.
- &cores20
  family: 910B
  minCores: 20
  minMemory: 33Gi
  memory: 64Gi
  engines: {aiCPUs: 7, vpc: 9, vdec: 2, jpegd: 24, jpege: 4}
  templates:
    - {name: vir05_1c_16g, aliases: [vir05_1c_8g],  aiCores: 5,  aiCPUs: 1, memory: 15Gi, vpc: 2, vdec: 0, jpegd: 6,  jpege: 1}
    - {name: vir10_3c_32g, aliases: [vir10_3c_16g], aiCores: 10, aiCPUs: 3, memory: 30Gi, vpc: 4, vdec: 1, jpegd: 12, jpege: 2}

- family: 910B
  minCores: 20
  memory: 32Gi
  engines: {aiCPUs: 7, vpc: 9, vdec: 2, jpegd: 24, jpege: 4}
  templates:
    - {name: vir05_1c_8g,     aiCores: 5,  aiCPUs: 1, memory: 7Gi,  vpc: 2, vdec: 0, jpegd: 6,  jpege: 1}
    - {name: vir10_3c_16g,    aiCores: 10, aiCPUs: 3, memory: 14Gi, vpc: 4, vdec: 1, jpegd: 12, jpege: 2}
    - {name: vir10_3c_16g_nm, aiCores: 10, aiCPUs: 3, memory: 14Gi}
    - {name: vir10_4c_16g_m,  aiCores: 10, aiCPUs: 4, memory: 14Gi, vpc: 9, vdec: 2, jpegd: 24, jpege: 4}

# A die of a 910C is sliced like the 910B with as many cores.
- {<<: *cores24, family: 910C}
- {<<: *cores20, family: 910C}
