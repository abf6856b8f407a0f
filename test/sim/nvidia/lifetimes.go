package nvidia

import (
	"slices"
	"time"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// recordLifetimes adds the instances that a change has removed to the node's record.
func (g *GPU) recordLifetimes(before, after []Instance) error {
	for _, gi := range before {
		if slices.ContainsFunc(after, func(kept Instance) bool { return kept.Serial == gi.Serial }) {
			continue
		}
		lifetime := core.Lifetime{Chip: g.Name(), Profile: g.ProfileOf(gi).Name, Serial: gi.Serial, Created: gi.Created, Destroyed: time.Now()}
		if err := g.machine.RecordLifetime(lifetime); err != nil {
			return err
		}
	}
	return nil
}
