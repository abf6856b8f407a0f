// The parts of DCMI's ABI that the simulator implements. The layouts are
// DCMI's; the names are ours. Fields that the simulator never writes are
// folded into "unset" bytes.
#ifndef KERF_SIM_ABI_H
#define KERF_SIM_ABI_H

#include <stddef.h>
#include <stdint.h>

#define SIZE(type, bytes) _Static_assert(sizeof(type) == bytes, "size of " #type)
#define AT(type, field, offset) _Static_assert(offsetof(type, field) == offset, "offset of " #field)

typedef struct {
	char kind[32], name[32], version[32];
	uint32_t cores;
} chip_t;
SIZE(chip_t, 100);

typedef struct {
	chip_t chip;
	char npuName[32];
} chip_v2_t;
SIZE(chip_v2_t, 132);

typedef struct {
	uint32_t board, pcb, bom, slot;
} board_t;
SIZE(board_t, 16);

typedef struct {
	uint32_t vendor, subVendor, device, subDevice;
	int32_t domain;
	uint32_t bus, slot, function;
	uint8_t unset[32];
} pci_t;
SIZE(pci_t, 64);

typedef struct {
	uint64_t sizeMiB;
	uint8_t unset1[8];
	uint64_t usedMiB;
	uint8_t unset2[8];
} hbm_t;
SIZE(hbm_t, 32);
AT(hbm_t, usedMiB, 16);

typedef struct {
	uint64_t sizeMiB, availableMiB;
	uint8_t unset[96];
} ddr_t;
SIZE(ddr_t, 112);

typedef struct {
	uint32_t words[5];
} die_t;
SIZE(die_t, 20);

typedef struct {
	uint32_t die, size, id, server;
	uint8_t unset[32];
} super_pod_t;
SIZE(super_pod_t, 48);

// The base, computing and media resources, which always come together.
typedef struct {
	uint8_t unset1[24];
	uint32_t group;
	uint8_t unset2[36];
	float cores;
	uint8_t unset3[20];
	uint64_t memoryMiB;
	uint8_t unset4[22];
	uint16_t cpus;
	uint8_t unset5[4];
	uint32_t utilization;
	uint64_t totalKiB, freeKiB;
	uint8_t unset6[16];
	float jpegd, jpege, vpc, vdec, pngd, venc;
	uint8_t unset7[32];
} resources_t;
SIZE(resources_t, 64 + 96 + 56);
AT(resources_t, cores, 64);
AT(resources_t, memoryMiB, 64 + 24);
AT(resources_t, cpus, 64 + 54);
AT(resources_t, utilization, 64 + 60);
AT(resources_t, freeKiB, 64 + 72);
AT(resources_t, jpegd, 64 + 96);

typedef struct {
	uint32_t id, padding;
	char name[16];
	uint32_t status, inContainer, function, group;
	uint64_t container;
	resources_t resources;
} vnpu_t;
SIZE(vnpu_t, 264);
AT(vnpu_t, resources, 8 + 40);

typedef struct {
	uint32_t count, ids[32], groupCount, groupMap;
	resources_t resources;
} total_t;
SIZE(total_t, 360);
AT(total_t, resources, 144);

typedef struct {
	uint32_t groupCount, groupMap;
	resources_t resources;
} free_t;
SIZE(free_t, 224);

typedef struct {
	uint32_t id, group;
	char name[32];
	uint8_t unset[64];
} request_t;
SIZE(request_t, 104);

typedef struct {
	uint32_t id, bus, slot, function, group;
	uint8_t unset[32];
} created_t;
SIZE(created_t, 52);

// The path from which this library was loaded.
const char *sim_library_path(void);

#endif
