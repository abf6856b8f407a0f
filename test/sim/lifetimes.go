package sim

import "github.com/kerf-dra/kerf/test/sim/core"

// Lifetime is when one partition existed.
type Lifetime = core.Lifetime

// Lifetimes returns the hardware's own record of the MIG partitions that it has created and since destroyed.
func (n *Node) Lifetimes() ([]Lifetime, error) { return n.machine.Lifetimes() }
