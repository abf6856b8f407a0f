// Package core is the vendor-neutral half of the hardware simulator: state
// that is shared between processes and outlives them, and the gate through
// which every simulated call passes to be traced, delayed or made to fail.
package core
