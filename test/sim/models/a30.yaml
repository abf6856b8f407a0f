vendor: nvidia
product: NVIDIA A30
architecture: ampere
computeCapability: {major: 8, minor: 0}
memoryMiB: 24576
pciDeviceID: 0x20b7
assumed:
  - the GPU's memory, which is nominal
  - the profiles' memory, rounded from printed GiB to 64 MiB
  - the PCI device id and the driver version
profiles:
  - {name: 1g.6gb,     index: 0, id: 14, max: 4, memoryMiB: 5952,  sm: 14, ce: 1, dec: 1, enc: 0, jpeg: 0, ofa: 0, size: 1, starts: [0, 1, 2, 3]}
  - {name: 1g.6gb+me,  index: 7, id: 21, max: 1, memoryMiB: 5952,  sm: 14, ce: 1, dec: 1, enc: 0, jpeg: 1, ofa: 1, size: 1, starts: [0, 1, 2, 3]}
  - {name: 2g.12gb,    index: 1, id: 5,  max: 2, memoryMiB: 11968, sm: 28, ce: 2, dec: 2, enc: 0, jpeg: 0, ofa: 0, size: 2, starts: [0, 2]}
  - {name: 2g.12gb+me, index: 8, id: 6,  max: 1, memoryMiB: 11968, sm: 28, ce: 2, dec: 2, enc: 0, jpeg: 1, ofa: 1, size: 2, starts: [0, 2]}
  - {name: 4g.24gb,    index: 3, id: 0,  max: 1, memoryMiB: 24000, sm: 56, ce: 4, dec: 4, enc: 0, jpeg: 1, ofa: 1, size: 4, starts: [0]}
