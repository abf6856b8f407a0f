vendor: nvidia
product: Tesla T4
architecture: turing
computeCapability: {major: 7, minor: 5}
memoryMiB: 15360
multiprocessors: 40
pciDeviceID: 0x1eb8
assumed:
  - every figure but the PCI device id
