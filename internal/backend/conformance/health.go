package conformance

import (
	"slices"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// checkHealth checks, for each chip in turn, that a fault shows on that chip alone
// and goes when its cause does.
func checkHealth(n *node) {
	require.Empty(n.t, n.faultyChips(), "the faulty chips of a sound node")
	for _, card := range n.inventory.Cards {
		for _, chip := range card.Chips {
			require.NoError(n.t, n.hardware.SetFaulty(chip.Name, true))
			require.Equal(n.t, []string{chip.Name}, n.faultyChips(), "the faulty chips while %s has a fault", chip.Name)
			require.NoError(n.t, n.hardware.SetFaulty(chip.Name, false))
			require.Empty(n.t, n.faultyChips(), "the faulty chips after the fault of %s has ended", chip.Name)
		}
	}
}

// faultyChips checks every card once.
func (n *node) faultyChips() (chips []string) {
	for _, card := range n.inventory.Cards {
		health, err := n.backend.Check(n.ctx, card.Address, v1alpha1.Config{})
		require.NoError(n.t, err)
		for _, fault := range slices.Concat(health.Faults, health.Alarms) {
			require.True(n.t, card.HasChip(fault.Chip), "%s reports a fault of %s", card.Name, fault.Chip)
			require.Empty(n.t, validation.IsValidLabelValue(fault.Code), "the code %q cannot be a taint's value", fault.Code)
			require.NotEmpty(n.t, fault.Message, "the message of fault %s", fault.Code)
			chips = append(chips, fault.Chip)
		}
	}
	slices.Sort(chips)
	return slices.Compact(chips)
}
