vendor: nvidia
product: NVIDIA RTX PRO 6000 Blackwell Server Edition
architecture: blackwell
computeCapability: {major: 12, minor: 0}
memoryMiB: 97887
pciDeviceID: 0x2bb5
assumed:
  - the profiles' memory, rounded from printed GiB to 64 MiB
  - the PCI device id and the driver version
profiles:
  - {name: 1g.24gb,        index: 0,  id: 14, max: 4, memoryMiB: 24192, sm: 46,  ce: 1, dec: 1, enc: 1, jpeg: 1, ofa: 0, size: 3,  starts: [0, 3, 6, 9]}
  - {name: 1g.24gb+me,     index: 7,  id: 21, max: 1, memoryMiB: 24192, sm: 46,  ce: 1, dec: 1, enc: 1, jpeg: 1, ofa: 1, size: 3,  starts: [0, 3, 6, 9]}
  - {name: 1g.24gb+gfx,    index: 10, id: 47, max: 4, memoryMiB: 24192, sm: 46,  ce: 1, dec: 1, enc: 1, jpeg: 1, ofa: 0, size: 3,  starts: [0, 3, 6, 9]}
  - {name: 1g.24gb+me.all, index: 15, id: 65, max: 1, memoryMiB: 24192, sm: 46,  ce: 1, dec: 4, enc: 4, jpeg: 4, ofa: 1, size: 3,  starts: [0, 3, 6, 9]}
  - {name: 1g.24gb-me,     index: 13, id: 67, max: 4, memoryMiB: 24192, sm: 46,  ce: 1, dec: 0, enc: 0, jpeg: 0, ofa: 0, size: 3,  starts: [0, 3, 6, 9]}
  - {name: 2g.48gb,        index: 1,  id: 5,  max: 2, memoryMiB: 48512, sm: 94,  ce: 2, dec: 2, enc: 2, jpeg: 2, ofa: 0, size: 6,  starts: [0, 6]}
  - {name: 2g.48gb+gfx,    index: 11, id: 35, max: 2, memoryMiB: 48512, sm: 94,  ce: 2, dec: 2, enc: 2, jpeg: 2, ofa: 0, size: 6,  starts: [0, 6]}
  - {name: 2g.48gb+me.all, index: 16, id: 64, max: 1, memoryMiB: 48512, sm: 94,  ce: 2, dec: 4, enc: 4, jpeg: 4, ofa: 1, size: 6,  starts: [0, 6]}
  - {name: 2g.48gb-me,     index: 14, id: 66, max: 2, memoryMiB: 48512, sm: 94,  ce: 2, dec: 0, enc: 0, jpeg: 0, ofa: 0, size: 6,  starts: [0, 6]}
  - {name: 4g.96gb,        index: 3,  id: 0,  max: 1, memoryMiB: 97280, sm: 188, ce: 4, dec: 4, enc: 4, jpeg: 4, ofa: 1, size: 12, starts: [0]}
  - {name: 4g.96gb+gfx,    index: 12, id: 32, max: 1, memoryMiB: 97280, sm: 188, ce: 4, dec: 4, enc: 4, jpeg: 4, ofa: 1, size: 12, starts: [0]}
