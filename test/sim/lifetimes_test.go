package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLifetimes(t *testing.T) {
	node := newNode(t, "h100-80:1:mig=on")
	start := time.Now()
	destroyed := carve(t, node, "gpu-0", "1g.10gb", 6)
	carve(t, node, "gpu-0", "2g.20gb", 0)
	carved := time.Now()
	require.NoError(t, node.Destroy("gpu-0", destroyed.ID))
	require.NoError(t, node.Reset("gpu-0"))

	lifetimes, err := node.Lifetimes()
	require.NoError(t, err)
	require.Len(t, lifetimes, 2)
	for i, profile := range []string{"1g.10gb", "2g.20gb"} {
		require.Equal(t, profile, lifetimes[i].Profile)
		require.WithinRange(t, lifetimes[i].Created, start, carved)
		require.WithinRange(t, lifetimes[i].Destroyed, carved, time.Now())
	}
}
