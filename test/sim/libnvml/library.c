#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

#include "abi.h"

handle_t new_handle(void) { return (handle_t)malloc(1); }

void free_handle(handle_t handle) { free((void *)handle); }

const char *sim_library_path(void) {
	static const char anchor;
	Dl_info info;
	return dladdr(&anchor, &info) ? info.dli_fname : NULL;
}
