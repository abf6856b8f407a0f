vendor: nvidia
product: NVIDIA A100 80GB PCIe
architecture: ampere
computeCapability: {major: 8, minor: 0}
memoryMiB: 81920
pciDeviceID: 0x20b5
assumed:
  - 1g.20gb, taken from a third party's test data
  - the placements, carried over from the H100
  - the profiles' memory, rounded from printed GiB to 64 MiB
  - the PCI device id and the driver version
profiles:
  - {name: 1g.10gb,    index: 0, id: 19, max: 7, memoryMiB: 9728,  sm: 14, ce: 1, dec: 0, enc: 0, jpeg: 0, ofa: 0, size: 1, starts: [0, 1, 2, 3, 4, 5, 6]}
  - {name: 1g.10gb+me, index: 7, id: 20, max: 1, memoryMiB: 9728,  sm: 14, ce: 1, dec: 1, enc: 0, jpeg: 1, ofa: 1, size: 1, starts: [0, 1, 2, 3, 4, 5, 6]}
  - {name: 1g.20gb,    index: 9, id: 15, max: 4, memoryMiB: 19968, sm: 14, ce: 1, dec: 1, enc: 0, jpeg: 0, ofa: 0, size: 2, starts: [0, 2, 4, 6]}
  - {name: 2g.20gb,    index: 1, id: 14, max: 3, memoryMiB: 19968, sm: 28, ce: 2, dec: 1, enc: 0, jpeg: 0, ofa: 0, size: 2, starts: [0, 2, 4]}
  - {name: 3g.40gb,    index: 2, id: 9,  max: 2, memoryMiB: 40192, sm: 42, ce: 3, dec: 2, enc: 0, jpeg: 0, ofa: 0, size: 4, starts: [0, 4]}
  - {name: 4g.40gb,    index: 3, id: 5,  max: 1, memoryMiB: 40192, sm: 56, ce: 4, dec: 2, enc: 0, jpeg: 0, ofa: 0, size: 4, starts: [0]}
  - {name: 7g.80gb,    index: 4, id: 0,  max: 1, memoryMiB: 80640, sm: 98, ce: 7, dec: 5, enc: 0, jpeg: 1, ofa: 1, size: 8, starts: [0]}
