#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

#include "library.h"

const char *sim_cuda_path(void) {
	static const char anchor;
	Dl_info info;
	return dladdr(&anchor, &info) ? info.dli_fname : NULL;
}

static __thread handle_t current;

handle_t *sim_current_context(void) { return &current; }
