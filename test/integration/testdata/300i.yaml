vendor: ascend
family: "310"
chipName: "310"
product: "Atlas 300I Model 3010"
boardID: 0x01
memoryMiB: [7759, 7759, 7759, 7759]
total: {aiCores: 2, aiCPUs: 4}
assumed:
  - every figure
