vendor: nvidia
product: NVIDIA H100 80GB HBM3
architecture: hopper
computeCapability: {major: 9, minor: 0}
memoryMiB: 81559
pciDeviceID: 0x2330
assumed:
  - the profiles' memory, rounded from printed GiB to 64 MiB
  - the PCI device id and the driver version
profiles:
  - {name: 1g.10gb,    index: 0, id: 19, max: 7, memoryMiB: 9984,  sm: 16,  ce: 1, dec: 1, enc: 0, jpeg: 1, ofa: 0, size: 1, starts: [0, 1, 2, 3, 4, 5, 6]}
  - {name: 1g.10gb+me, index: 7, id: 20, max: 1, memoryMiB: 9984,  sm: 16,  ce: 1, dec: 1, enc: 0, jpeg: 1, ofa: 1, size: 1, starts: [0, 1, 2, 3, 4, 5, 6]}
  - {name: 1g.20gb,    index: 9, id: 15, max: 4, memoryMiB: 20096, sm: 26,  ce: 1, dec: 1, enc: 0, jpeg: 1, ofa: 0, size: 2, starts: [0, 2, 4, 6]}
  - {name: 2g.20gb,    index: 1, id: 14, max: 3, memoryMiB: 20096, sm: 32,  ce: 2, dec: 2, enc: 0, jpeg: 2, ofa: 0, size: 2, starts: [0, 2, 4]}
  - {name: 3g.40gb,    index: 2, id: 9,  max: 2, memoryMiB: 40448, sm: 60,  ce: 3, dec: 3, enc: 0, jpeg: 3, ofa: 0, size: 4, starts: [0, 4]}
  - {name: 4g.40gb,    index: 3, id: 5,  max: 1, memoryMiB: 40448, sm: 64,  ce: 4, dec: 4, enc: 0, jpeg: 4, ofa: 0, size: 4, starts: [0]}
  - {name: 7g.80gb,    index: 4, id: 0,  max: 1, memoryMiB: 81152, sm: 132, ce: 8, dec: 7, enc: 0, jpeg: 7, ofa: 1, size: 8, starts: [0]}
