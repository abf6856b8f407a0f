package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
)

func TestInspectWarnsOnceOfAMissingLibrary(t *testing.T) {
	warnings := func(library string) (all []string) {
		onNode := v1alpha1.Config{Rules: make([]v1alpha1.Rule, 1)}
		onNode.Rules[0].Shares.HAMiCore = library
		host, cards := device.Host{Root: t.TempDir()}, []device.Card{fake.Card(0), fake.Card(1)}
		for _, vendor := range backend.Vendors() {
			all = append(all, missingMechanisms(t.Context(), vendor, host, cards, onNode)...)
		}
		return all
	}
	require.Empty(t, warnings(""))
	require.Len(t, warnings("/opt/nope.so"), 1)
	require.Contains(t, warnings("/opt/nope.so")[0], "no file /opt/nope.so")
}
