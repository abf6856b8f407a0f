// Package device is the vendor-neutral model of the hardware, and the interfaces
// that a vendor implements.
//
// A [Card] has one or more chips. Each [AllocatableDevice] is one way to use
// them, whole or in part, and consumes some of their counters. When a claim is
// prepared, its device becomes a [Partition], which says what Kerf wants. An
// [Instance] is a partition that the hardware shows to exist.
//
// A vendor is a [Vendor] value, whose Open returns a [Backend].
package device
