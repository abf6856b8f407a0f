# What the names in HAMi's device config mean. HAMi matches a GPU's name as a
# substring, which misses most H100 and takes an H200 for an H20; and of a
# profile it reads only the number of slices.
#
# The first entry whose pattern matches HAMi's name is the one meant. Its models
# are patterns for the productName attribute, and its profiles the plain ones.
gpus:
  - {pattern: '\bA30\b', models: [NVIDIA A30], profiles: [1g.6gb, 2g.12gb, 4g.24gb]}
  - {pattern: '\bA100\b.*40GB', models: [NVIDIA A100*40GB*], profiles: [1g.5gb, 2g.10gb, 3g.20gb, 4g.20gb, 7g.40gb]}
  - {pattern: '\bA100\b.*80GB', models: [NVIDIA A100*80GB*], profiles: [1g.10gb, 2g.20gb, 3g.40gb, 4g.40gb, 7g.80gb]}
  - {pattern: '\bGH200\b', models: [NVIDIA GH200 480GB, NVIDIA GH200 120GB], profiles: [1g.12gb, 2g.24gb, 3g.48gb, 4g.48gb, 7g.96gb]}
  - {pattern: '\bH100\b.*(94GB|NVL)', models: [NVIDIA H100 NVL, NVIDIA H100], profiles: [1g.12gb, 2g.24gb, 3g.47gb, 4g.47gb, 7g.94gb]}
  - {pattern: '\bH100\b.*(80GB|PCIe)', models: [NVIDIA H100 80GB HBM3, NVIDIA H100 PCIe], profiles: [1g.10gb, 2g.20gb, 3g.40gb, 4g.40gb, 7g.80gb]}
  - {pattern: '\bH20$', models: [NVIDIA H20], profiles: [1g.12gb, 2g.24gb, 3g.48gb, 4g.48gb, 7g.96gb]}
  - {pattern: '\bH200\b', models: [NVIDIA H200, NVIDIA H200 NVL], profiles: [1g.18gb, 2g.35gb, 3g.71gb, 4g.71gb, 7g.141gb]}
  - {pattern: '\bB200\b', models: [NVIDIA B200], profiles: [1g.23gb, 2g.45gb, 3g.90gb, 4g.90gb, 7g.180gb]}
  - {pattern: '\bGB200\b', models: [NVIDIA GB200], profiles: [1g.23gb, 2g.47gb, 3g.93gb, 4g.93gb, 7g.186gb]}
  - {pattern: 'RTX PRO 6000', models: [NVIDIA RTX PRO 6000 Blackwell*], profiles: [1g.24gb, 2g.48gb, 4g.96gb]}

# By HAMi's commonWord, with the MiB that a workload can use of each template.
# Those of a 310P are for the 24 GB card.
npus:
  - {word: Ascend310P, model: Ascend310P3, templates: {vir01: 2690, vir02: 5381, vir02_1c: 5381, vir04: 10763, vir04_3c: 10763, vir04_3c_ndvpp: 10763, vir04_4c_dvpp: 10763}}
  - {word: Ascend910A, model: Ascend910A, templates: {vir02: 2048, vir04: 4096, vir08: 8192, vir16: 16384}}
  - {word: Ascend910B2, model: Ascend910B2, templates: {vir06_1c_16g: 15360, vir12_3c_32g: 30720}}
  - {word: Ascend910B3, model: Ascend910B3, templates: {vir05_1c_16g: 15360, vir10_3c_32g: 30720}}
  - {word: Ascend910B4-1, model: Ascend910B4-1, templates: {vir05_1c_16g: 15360, vir10_3c_32g: 30720}}
  - {word: Ascend910B4, model: Ascend910B4, templates: {vir05_1c_8g: 7168, vir10_3c_16g: 14336, vir10_3c_16g_nm: 14336, vir10_4c_16g_m: 14336}}
  # Dies with 24 cores have other templates, so a rule cannot name these.
  - {word: Ascend910C, model: Ascend910C, varies: true, templates: {vir05_1c_16g: 15360, vir10_3c_32g: 30720}}
