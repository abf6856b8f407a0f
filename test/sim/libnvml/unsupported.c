// go-nvml binds lazily, and a missing symbol kills the process at its first
// call. So every function is defined here, weakly: one exported from Go takes
// its place. Ignoring the arguments is safe, as the caller cleans them up.

extern int simUnsupported(char *name);

#define SYMBOL(name) \
	__attribute__((weak)) int name(void) { return simUnsupported(#name); }

#include "symbols.h"
