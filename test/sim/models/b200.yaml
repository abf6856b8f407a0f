vendor: nvidia
product: NVIDIA B200
architecture: blackwell
computeCapability: {major: 10, minor: 0}
memoryMiB: 183359
pciDeviceID: 0x2901
assumed:
  - every figure of 3g, 4g and 7g; the memory of 3g and 4g is chosen so that both fit in that of 7g
  - the placements, carried over from the H100
  - the profiles' memory, rounded from printed GiB to 64 MiB
  - the PCI device id and the driver version
profiles:
  - {name: 1g.23gb,    index: 0, id: 19, max: 7, memoryMiB: 20992,  sm: 18,  ce: 2,  dec: 1, enc: 0, jpeg: 1, ofa: 0, size: 1, starts: [0, 1, 2, 3, 4, 5, 6]}
  - {name: 1g.23gb+me, index: 7, id: 20, max: 1, memoryMiB: 20992,  sm: 18,  ce: 2,  dec: 1, enc: 0, jpeg: 1, ofa: 1, size: 1, starts: [0, 1, 2, 3, 4, 5, 6]}
  - {name: 1g.45gb,    index: 9, id: 15, max: 4, memoryMiB: 45312,  sm: 30,  ce: 2,  dec: 1, enc: 0, jpeg: 1, ofa: 0, size: 2, starts: [0, 2, 4, 6]}
  - {name: 2g.45gb,    index: 1, id: 14, max: 3, memoryMiB: 45312,  sm: 36,  ce: 4,  dec: 2, enc: 0, jpeg: 2, ofa: 0, size: 2, starts: [0, 2, 4]}
  - {name: 3g.90gb,    index: 2, id: 9,  max: 2, memoryMiB: 91136,  sm: 72,  ce: 6,  dec: 3, enc: 0, jpeg: 3, ofa: 0, size: 4, starts: [0, 4]}
  - {name: 4g.90gb,    index: 3, id: 5,  max: 1, memoryMiB: 91136,  sm: 72,  ce: 8,  dec: 4, enc: 0, jpeg: 4, ofa: 0, size: 4, starts: [0]}
  - {name: 7g.180gb,   index: 4, id: 0,  max: 1, memoryMiB: 182784, sm: 148, ce: 16, dec: 7, enc: 0, jpeg: 7, ofa: 1, size: 8, starts: [0]}
