vendor: nvidia
product: NVIDIA H200
architecture: hopper
computeCapability: {major: 9, minor: 0}
memoryMiB: 143771
pciDeviceID: 0x2335
assumed:
  - ids, memory and multiprocessors, taken from a third party's test data or carried over from the H100
  - instance counts and engines, taken from NVIDIA's MIG user guide
  - the placements, carried over from the H100
  - the PCI device id and the driver version
profiles:
  - {name: 1g.18gb,    index: 0, id: 19, max: 7, memoryMiB: 16384,  sm: 16,  ce: 1, dec: 1, enc: 0, jpeg: 1, ofa: 0, size: 1, starts: [0, 1, 2, 3, 4, 5, 6]}
  - {name: 1g.18gb+me, index: 7, id: 20, max: 1, memoryMiB: 16384,  sm: 16,  ce: 1, dec: 1, enc: 0, jpeg: 1, ofa: 1, size: 1, starts: [0, 1, 2, 3, 4, 5, 6]}
  - {name: 1g.35gb,    index: 9, id: 15, max: 4, memoryMiB: 33280,  sm: 26,  ce: 1, dec: 1, enc: 0, jpeg: 1, ofa: 0, size: 2, starts: [0, 2, 4, 6]}
  - {name: 2g.35gb,    index: 1, id: 14, max: 3, memoryMiB: 33280,  sm: 32,  ce: 2, dec: 2, enc: 0, jpeg: 2, ofa: 0, size: 2, starts: [0, 2, 4]}
  - {name: 3g.71gb,    index: 2, id: 9,  max: 2, memoryMiB: 71424,  sm: 60,  ce: 3, dec: 3, enc: 0, jpeg: 3, ofa: 0, size: 4, starts: [0, 4]}
  - {name: 4g.71gb,    index: 3, id: 5,  max: 1, memoryMiB: 71424,  sm: 64,  ce: 4, dec: 4, enc: 0, jpeg: 4, ofa: 0, size: 4, starts: [0]}
  - {name: 7g.141gb,   index: 4, id: 0,  max: 1, memoryMiB: 143360, sm: 132, ce: 8, dec: 7, enc: 0, jpeg: 7, ofa: 1, size: 8, starts: [0]}
