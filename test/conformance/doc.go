// Package conformance runs the suite of internal/backend/conformance for each
// vendor, on the simulator.
package conformance
