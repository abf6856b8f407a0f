package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
)

func TestTableSaysWhatCanBeShared(t *testing.T) {
	cards := []device.Card{fake.Card(0), fake.Card(1)}
	enforcement := device.Enforcement{Memory: v1alpha1.MechanismCgroup, Compute: v1alpha1.MechanismNone}
	for i, card := range cards {
		for _, dev := range card.Devices {
			if dev.Profile != "2s" {
				cards[i].Devices = append(cards[i].Devices, dev.Twin(v1alpha1.Shares{}, enforcement))
			}
		}
	}
	var out strings.Builder
	require.NoError(t, printTable(&out, inspection{vendors: []string{"fake"}, cards: device.CardsByVendor{"fake": cards}}))
	require.Regexp(t, `chip-1 .* 12 +1s 2s whole\n`, out.String())
	require.Regexp(t, `chip-0, chip-1: Up to 10 claims can share 1s: \d+Mi of memory \(limited by: cgroup\) and 100% .*: none\)`, out.String())
	require.Contains(t, out.String(), "can share the whole chip")
	require.NotContains(t, out.String(), "can share 2s")
}
