vendor: nvidia
product: NVIDIA L4
architecture: ada
computeCapability: {major: 8, minor: 9}
memoryMiB: 23034
multiprocessors: 58
pciDeviceID: 0x27b8
assumed:
  - every figure; the model stands for any GPU without MIG
