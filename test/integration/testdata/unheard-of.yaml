# A GPU that does not exist: more memory slices than a counter set has room
# for, halves that add up to more than the whole, and an instance limit that no
# engine implies.
vendor: nvidia
product: NVIDIA X900
architecture: blackwell
computeCapability: {major: 14, minor: 2}
memoryMiB: 409600
pciDeviceID: 0x3fff
assumed: [everything]
profiles:
  - {name: 1g.100gb, index: 0, id: 71, max: 3, memoryMiB: 101000, sm: 40,  ce: 1, dec: 0, enc: 0, jpeg: 0, ofa: 0, size: 8,  starts: [0, 8, 16, 24]}
  - {name: 2g.200gb, index: 1, id: 72, max: 2, memoryMiB: 204000, sm: 80,  ce: 2, dec: 0, enc: 0, jpeg: 0, ofa: 0, size: 16, starts: [0, 16]}
  - {name: 4g.400gb, index: 3, id: 73, max: 1, memoryMiB: 405000, sm: 160, ce: 4, dec: 0, enc: 0, jpeg: 0, ofa: 0, size: 32, starts: [0]}
