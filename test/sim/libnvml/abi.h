// The parts of NVML's ABI that the simulator implements. The layouts are
// NVML's; the names are ours.
#ifndef KERF_SIM_ABI_H
#define KERF_SIM_ABI_H

#include <stdint.h>

// NVML's handles are pointers that callers never follow.
typedef uintptr_t handle_t;

typedef struct {
	char busIdLegacy[16];
	unsigned int domain, bus, device, pciDeviceId, pciSubSystemId;
	char busId[32];
} pci_info_t;

typedef struct {
	unsigned long long total, free, used;
} memory_t;

typedef struct {
	unsigned int version;
	unsigned long long total, reserved, free, used;
} memory_v2_t;

typedef struct {
	unsigned int pid;
	unsigned long long usedMemory;
	unsigned int gpuInstanceId, computeInstanceId;
} process_t;

typedef struct {
	unsigned int pid;
	unsigned long long usedMemory;
} process_v1_t;

typedef struct {
	unsigned int gpu, memory;
} utilization_t;

typedef struct {
	unsigned int pid;
	unsigned long long timestamp;
	unsigned int sm, memory, encoder, decoder;
} process_sample_t;

typedef struct {
	unsigned int version, supported;
} gpm_support_t;

typedef struct {
	unsigned int id;
	int code;
	double value;
	uintptr_t shortName, longName, unit;
} gpm_metric_t;

typedef struct {
	unsigned int version, count;
	handle_t first, second;
	gpm_metric_t metrics[477];
} gpm_metrics_t;

typedef struct {
	const char *cgroup;
	unsigned long long soft, hard;
} memory_limits_t;

typedef struct {
	memory_limits_t limits;
	unsigned long long used;
} memory_usage_t;

typedef struct {
	unsigned int start, size;
} placement_t;

// This run of fields recurs in every struct that describes an instance.
typedef struct {
	unsigned int sm, copy, decoders, encoders, jpeg, ofa;
} units_t;

typedef struct {
	units_t units;
	unsigned int gpuInstanceSlices, computeInstanceSlices;
	unsigned long long memoryMiB;
} attributes_t;

typedef struct {
	unsigned int id, p2p, slices, instances;
	units_t units;
	unsigned long long memoryMiB;
} profile_v1_t;

typedef struct {
	unsigned int version, id, p2p, slices, instances;
	units_t units;
	unsigned long long memoryMiB;
	char name[96];
} profile_v2_t;

typedef struct {
	unsigned int version, id, slices, instances;
	units_t units;
	unsigned long long memoryMiB;
	char name[96];
	unsigned int capabilities;
} profile_v3_t;

typedef struct {
	unsigned int id, slices, instances;
	units_t units;
} compute_profile_v1_t;

typedef struct {
	unsigned int version;
	compute_profile_v1_t v1;
	char name[96];
} compute_profile_v2_t;

typedef struct {
	compute_profile_v2_t v2;
	unsigned int capabilities;
} compute_profile_v3_t;

typedef struct {
	handle_t device;
	unsigned int id, profileId;
	placement_t placement;
} instance_info_t;

typedef struct {
	handle_t device, gpuInstance;
	unsigned int id, profileId;
	placement_t placement;
} compute_info_t;

typedef struct {
	handle_t device;
	unsigned long long eventType, data;
	unsigned int gpuInstanceId, computeInstanceId;
} event_t;

typedef struct {
	unsigned int id, scope;
	long long timestamp, latency;
	unsigned int valueType;
	int code;
	// In NVML these two are a union of numbers.
	unsigned int value, rest;
} field_t;

typedef struct {
	unsigned char clusterUuid[16];
	int status;
	unsigned int cliqueId;
	unsigned char state;
} fabric_t;

// Go callers keep handles in pointers, which their runtime inspects, so these
// must be real addresses outside any Go heap.
handle_t new_handle(void);
void free_handle(handle_t handle);

// sim_library_path returns the path by which this library was loaded, or NULL.
const char *sim_library_path(void);

#endif
