vendor: ascend
family: "910A"
chipName: "910ProA"
boardID: 0x21
memoryMiB: [32768]
total: {aiCores: 32}
hccsGroup: 4
assumed:
  - the board id
  - the chip name
templates:
  - {name: vir02, aiCores: 2}
  - {name: vir04, aiCores: 4}
  - {name: vir08, aiCores: 8}
  - {name: vir16, aiCores: 16}
