# What the names in HAMi's device config mean. HAMi matches a GPU's name as a
# substring, which misses most H100 and takes an H200 for an H20; and of a
# profile it reads only the number of slices.
#
# The first entry whose pattern matches HAMi's name is the one meant. Its models
# are patterns for the productName attribute, its profiles the plain ones, and
# its variants all others. memory and largest are the MiB of the GPU and of its
# largest partition, and sizes those of the plain profiles.
gpus:
  - pattern: '\bA30\b'
    families: [A30]
    models: [NVIDIA A30]
    memory: 24576
    largest: 24000
    profiles: [1g.6gb, 2g.12gb, 4g.24gb]
    sizes: [5952, 11968, 24000]
    variants: [1g.6gb+me, 2g.12gb+me]
  - pattern: '\bA100\b.*40GB'
    families: [A100, A800]
    models: [NVIDIA A100*40GB*]
    memory: 40960
    largest: 40448
    profiles: [1g.5gb, 2g.10gb, 3g.20gb, 4g.20gb, 7g.40gb]
    sizes: [4864, 9984, 20096, 20096, 40448]
    variants: [1g.5gb+me, 1g.10gb]
  - pattern: '\bA100\b.*80GB'
    families: [A100, A800]
    models: [NVIDIA A100*80GB*]
    memory: 81920
    largest: 80640
    profiles: [1g.10gb, 2g.20gb, 3g.40gb, 4g.40gb, 7g.80gb]
    sizes: [9728, 19968, 40192, 40192, 80640]
    variants: [1g.10gb+me, 1g.20gb]
  - pattern: '\bGH200([ -](96|120|480)GB)?$'
    families: [GH200]
    models: [NVIDIA GH200 480GB, NVIDIA GH200 120GB]
    memory: 97871
    largest: 95232
    profiles: [1g.12gb, 2g.24gb, 3g.48gb, 4g.48gb, 7g.96gb]
    sizes: [11264, 23552, 47616, 47616, 95232]
    variants: [1g.12gb+me, 1g.24gb]
  - pattern: '\bH100\b.*(94GB|NVL)'
    families: [H100, H800]
    models: [NVIDIA H100 NVL, NVIDIA H100]
    memory: 95830
    largest: 95360
    profiles: [1g.12gb, 2g.24gb, 3g.47gb, 4g.47gb, 7g.94gb]
    sizes: [11008, 22144, 47488, 47488, 95360]
    variants: [1g.12gb+me, 1g.24gb]
  - pattern: '\bH100\b.*(80GB|PCIe)'
    families: [H100, H800]
    models: [NVIDIA H100 80GB HBM3, NVIDIA H100 PCIe]
    memory: 81559
    largest: 81152
    profiles: [1g.10gb, 2g.20gb, 3g.40gb, 4g.40gb, 7g.80gb]
    sizes: [9984, 20096, 40448, 40448, 81152]
    variants: [1g.10gb+me, 1g.20gb]
  - pattern: '\bH20$'
    families: [H20]
    models: [NVIDIA H20]
    memory: 97871
    largest: 95232
    profiles: [1g.12gb, 2g.24gb, 3g.48gb, 4g.48gb, 7g.96gb]
    sizes: [11264, 23552, 47616, 47616, 95232]
    variants: [1g.12gb+me, 1g.24gb]
  - pattern: '\bH200\b'
    families: [H200]
    models: [NVIDIA H200, NVIDIA H200 NVL]
    memory: 143771
    largest: 143360
    profiles: [1g.18gb, 2g.35gb, 3g.71gb, 4g.71gb, 7g.141gb]
    sizes: [16384, 33280, 71424, 71424, 143360]
    variants: [1g.18gb+me, 1g.35gb]
  - pattern: '\bB200\b'
    families: [B200]
    models: [NVIDIA B200]
    memory: 183359
    largest: 182784
    profiles: [1g.23gb, 2g.45gb, 3g.90gb, 4g.90gb, 7g.180gb]
    sizes: [20992, 45312, 91136, 91136, 182784]
    variants: [1g.23gb+me, 1g.45gb]
  - pattern: '\bGB200\b'
    families: [GB200]
    models: [NVIDIA GB200]
    memory: 189471
    largest: 188928
    profiles: [1g.23gb, 2g.47gb, 3g.93gb, 4g.93gb, 7g.186gb]
    sizes: [20992, 46848, 94208, 94208, 188928]
    variants: [1g.23gb+me, 1g.47gb]
  - pattern: '\bB300\b'
    families: [B300, GB300]
    models: [NVIDIA B300*]
    unconfirmed: true
    memory: 275040
    largest: 274432
    profiles: [1g.34gb, 2g.67gb, 3g.135gb, 4g.135gb, 7g.269gb]
    sizes: [31232, 68096, 136704, 136704, 274432]
    variants: [1g.34gb+me, 1g.67gb]
  - pattern: 'RTX PRO 6000'
    families: [RTX PRO 6000]
    models: [NVIDIA RTX PRO 6000 Blackwell*]
    memory: 97887
    largest: 97280
    profiles: [1g.24gb, 2g.48gb, 4g.96gb]
    sizes: [24192, 48512, 97280]
    variants: [1g.24gb+me, 1g.24gb+gfx, 1g.24gb+me.all, 1g.24gb-me, 2g.48gb+gfx, 2g.48gb+me.all, 2g.48gb-me, 4g.96gb+gfx]

# By HAMi's commonWord, with the MiB that a workload can use of each template.
# Those of a 310P are for the 24 GB card.
npus:
  - {word: Ascend310P, model: Ascend310P3, memory: 24576,
     templates: {vir01: 2690, vir02: 5381, vir02_1c: 5381, vir04: 10763, vir04_3c: 10763, vir04_3c_ndvpp: 10763, vir04_4c_dvpp: 10763}}
  - {word: Ascend910A, model: Ascend910A, memory: 32768, ring: 4,
     templates: {vir02: 2048, vir04: 4096, vir08: 8192, vir16: 16384}}
  - {word: Ascend910B2, model: Ascend910B2, memory: 65536,
     templates: {vir06_1c_16g: 15360, vir12_3c_32g: 30720}}
  - {word: Ascend910B3, model: Ascend910B3, memory: 65536,
     templates: {vir05_1c_16g: 15360, vir10_3c_32g: 30720}}
  - {word: Ascend910B4-1, model: Ascend910B4-1, memory: 65536,
     templates: {vir05_1c_16g: 15360, vir10_3c_32g: 30720}}
  - {word: Ascend910B4, model: Ascend910B4, memory: 32768,
     templates: {vir05_1c_8g: 7168, vir10_3c_16g: 14336, vir10_3c_16g_nm: 14336, vir10_4c_16g_m: 14336}}
  # Dies with 24 cores have other templates, so a rule cannot name these.
  - {word: Ascend910C, model: Ascend910C, varies: true, memory: 65536, paired: true,
     templates: {vir05_1c_16g: 15360, vir10_3c_32g: 30720}}

# The profiles that have a class by default in every release of the chart, and
# so also in a cluster that was upgraded with --reuse-values. Add none.
profilesOfEveryChart: [1g.5gb, 1g.10gb, 1g.20gb, 2g.10gb, 2g.20gb, 3g.20gb, 3g.40gb, 4g.20gb, 4g.40gb, 7g.40gb, 7g.80gb,
  vir05-1c-16g, vir10-3c-32g]

# The names of Huawei's device plugin that the chart serves by default, besides
# huawei.com/Ascend310P. A pod that has one of them needs no change.
pluginResources:
  - huawei.com/Ascend310
  - huawei.com/Ascend910
  - huawei.com/Ascend310P-1c
  - huawei.com/Ascend310P-2c
  - huawei.com/Ascend310P-2c.1cpu
  - huawei.com/Ascend310P-4c
  - huawei.com/Ascend310P-4c.3cpu
  - huawei.com/Ascend310P-4c.3cpu.ndvpp
  - huawei.com/Ascend310P-4c.4cpu.dvpp
  - huawei.com/Ascend910-2c
  - huawei.com/Ascend910-4c
  - huawei.com/Ascend910-8c
  - huawei.com/Ascend910-16c
  - huawei.com/Ascend910-5c.1cpu.8g
  - huawei.com/Ascend910-5c.1cpu.16g
  - huawei.com/Ascend910-6c.1cpu.16g
  - huawei.com/Ascend910-10c.3cpu.16g
  - huawei.com/Ascend910-10c.3cpu.16g.ndvpp
  - huawei.com/Ascend910-10c.3cpu.32g
  - huawei.com/Ascend910-10c.4cpu.16g.dvpp
  - huawei.com/Ascend910-12c.3cpu.32g
