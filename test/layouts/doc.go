// Package layouts checks, for every model and every layout, that what the
// scheduler can allocate is exactly what the hardware can carve.
package layouts
