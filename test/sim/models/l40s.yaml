vendor: nvidia
product: NVIDIA L40S
architecture: ada
computeCapability: {major: 8, minor: 9}
memoryMiB: 46068
multiprocessors: 142
pciDeviceID: 0x26b9
assumed:
  - every figure but the PCI device id
