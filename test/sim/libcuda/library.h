#ifndef KERF_SIM_LIBRARY_H
#define KERF_SIM_LIBRARY_H

#include <stdint.h>
#include <stdlib.h>

// A CUcontext is a pointer that callers never follow.
typedef uintptr_t handle_t;

// sim_cuda_path returns the path by which this library was loaded, or NULL.
const char *sim_cuda_path(void);

// sim_current_context returns where the calling thread keeps its current context.
handle_t *sim_current_context(void);

#endif
