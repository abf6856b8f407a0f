// A stand-in for HAMi-core's libvgpu.so. Preloaded into a process, it comes
// between the process and libcuda, and limits the memory of all processes that
// share a cache file. It reads HAMi-core's variables, and shares no code with it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 2 };
enum { DEVICES = 16, PROCESSES = 1024 };

// What a context costs in the simulated libcuda. HAMi-core learns that from NVML.
#define CONTEXT_BYTES (256ULL << 20)

// NEXT is libcuda's function of a name that this library also has.
#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int cuCtxGetDevice(int *device);

// The content of the cache file. The first process writes its limits there, and they
// bind all later ones. A process owns a slot of used while it locks the byte at that
// index, so the memory of one that dies is free. The byte after those guards the content.
static struct cache {
	uint64_t written;
	uint64_t memory_limit[DEVICES], sm_limit[DEVICES]; // 0 is no limit
	uint64_t used[PROCESSES][DEVICES];
} *cache;

static int cache_file, own_slot;
static pthread_mutex_t threads = PTHREAD_MUTEX_INITIALIZER;
static int retained[DEVICES];

static struct allocation {
	unsigned long long address;
	size_t bytes;
	int device;
	struct allocation *next;
} *allocations;

static void die(const char *what) {
	perror(what);
	exit(EXIT_FAILURE);
}

// lock_byte returns the kind of lock that the kernel reports back, or -1.
static int lock_byte(int command, short kind, int index) {
	struct flock lock = {.l_type = kind, .l_start = index, .l_len = 1};
	return fcntl(cache_file, command, &lock) == 0 ? lock.l_type : -1;
}

// amount reads a variable like 3072m. It returns 0 for one that is missing or has no number.
static uint64_t amount(const char *name) {
	const char *text = getenv(name);
	if (!text || !*text) return 0;
	uint64_t number = strtoull(text, NULL, 0);
	switch (text[strlen(text) - 1]) {
	case 'g': case 'G': return number << 30;
	case 'm': case 'M': return number << 20;
	case 'k': case 'K': return number << 10;
	}
	return number;
}

// limit_of reads NAME_device, or else NAME.
static uint64_t limit_of(const char *name, int device) {
	char indexed[64];
	snprintf(indexed, sizeof indexed, "%s_%d", name, device);
	return amount(indexed) ? amount(indexed) : amount(name);
}

static void open_cache(void) {
	const char *path = getenv("CUDA_DEVICE_MEMORY_SHARED_CACHE");
	if (!path) path = "/tmp/cudevshr.cache";
	umask(0); // so that the container's other users can open the file
	cache_file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
	if (cache_file < 0 || ftruncate(cache_file, sizeof *cache) != 0) die(path);
	cache = mmap(NULL, sizeof *cache, PROT_READ | PROT_WRITE, MAP_SHARED, cache_file, 0);
	if (cache == MAP_FAILED || lock_byte(F_SETLKW, F_WRLCK, PROCESSES) < 0) die(path);

	for (int device = 0; !cache->written && device < DEVICES; device++) {
		cache->memory_limit[device] = limit_of("CUDA_DEVICE_MEMORY_LIMIT", device);
		cache->sm_limit[device] = limit_of("CUDA_DEVICE_SM_LIMIT", device);
	}
	cache->written = 1;
	while (lock_byte(F_SETLK, F_WRLCK, own_slot) < 0)
		if (++own_slot == PROCESSES) die(path);
	memset(cache->used[own_slot], 0, sizeof cache->used[own_slot]);
}

// enter gives the calling thread the cache for itself, until leave.
static void enter(void) {
	pthread_mutex_lock(&threads);
	if (!cache) open_cache();
	if (lock_byte(F_SETLKW, F_WRLCK, PROCESSES) < 0) die("lock the cache");
}

static int leave(int result) {
	lock_byte(F_SETLK, F_UNLCK, PROCESSES);
	pthread_mutex_unlock(&threads);
	return result;
}

static uint64_t used(int device) {
	uint64_t sum = 0;
	for (int slot = 0; slot < PROCESSES; slot++)
		if (cache->used[slot][device] && (slot == own_slot || lock_byte(F_GETLK, F_WRLCK, slot) != F_UNLCK))
			sum += cache->used[slot][device];
	return sum;
}

static uint64_t memory_limit(int device) { return device < DEVICES ? cache->memory_limit[device] : 0; }

static void charge(int device, int64_t bytes) {
	if (device < DEVICES) cache->used[own_slot][device] += bytes;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
	enter();
	int result = NEXT(cuDevicePrimaryCtxRetain)(context, device);
	if (result == SUCCESS && device < DEVICES && retained[device]++ == 0) charge(device, CONTEXT_BYTES);
	return leave(result);
}

int cuDevicePrimaryCtxRelease_v2(int device) {
	enter();
	int result = NEXT(cuDevicePrimaryCtxRelease_v2)(device);
	if (result == SUCCESS && device < DEVICES && --retained[device] == 0) charge(device, -CONTEXT_BYTES);
	return leave(result);
}

int cuDeviceTotalMem_v2(size_t *total, int device) {
	enter();
	int result = NEXT(cuDeviceTotalMem_v2)(total, device);
	if (result == SUCCESS && memory_limit(device)) *total = memory_limit(device);
	return leave(result);
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
	enter();
	int device, result = cuCtxGetDevice(&device);
	if (result == SUCCESS) result = NEXT(cuMemGetInfo_v2)(available, total);
	if (result == SUCCESS && memory_limit(device)) {
		if (memory_limit(device) < *total) *total = memory_limit(device);
		uint64_t taken = used(device);
		*available = *total > taken ? *total - taken : 0;
	}
	return leave(result);
}

int cuMemAlloc_v2(unsigned long long *address, size_t bytes) {
	enter();
	int device, result = cuCtxGetDevice(&device);
	if (result != SUCCESS) return leave(result);
	if (memory_limit(device) && used(device) + bytes > memory_limit(device)) return leave(OUT_OF_MEMORY);
	result = NEXT(cuMemAlloc_v2)(address, bytes);
	if (result == SUCCESS) {
		struct allocation *made = malloc(sizeof *made);
		if (!made) die("record an allocation");
		*made = (struct allocation){*address, bytes, device, allocations};
		allocations = made;
		charge(device, bytes);
	}
	return leave(result);
}

int cuMemFree_v2(unsigned long long address) {
	enter();
	int result = NEXT(cuMemFree_v2)(address);
	struct allocation **link = &allocations;
	while (*link && (*link)->address != address) link = &(*link)->next;
	if (result == SUCCESS && *link) {
		struct allocation *freed = *link;
		charge(freed->device, -freed->bytes);
		*link = freed->next;
		free(freed);
	}
	return leave(result);
}

// sim_vgpu_throttle returns the percentage to which HAMi-core would hold a device by
// delaying launches, or 0. HAMi-core has no such function, and the simulator no launches.
int sim_vgpu_throttle(int device) {
	enter();
	return leave(device < DEVICES && cache->sm_limit[device] < 100 ? cache->sm_limit[device] : 0);
}
