package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/lab"
)

func TestOnlyTheNodesVendorIsServed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "910b3"})
	c.requireSeesVNPU(c.start("vnpu", request("vnpu", lab.VNPUClass, 1)), c.allocated("vnpu")[0])
	c.stop("vnpu")

	log := c.driverLog(t)
	require.Equal(t, 1, strings.Count(log, "library is not installed"), log)
	require.NotRegexp(t, `(?m)^[EF]\d{4} `, log, "a missing vendor is no error")
	for _, slice := range c.slices() {
		require.Equal(t, lab.NPUDriver, slice.Spec.Driver)
	}
	c.requireNothingLeft()
}

func TestNodeWithoutChipsRunsQuietly(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "none"})
	c.awaitDriverLog(`(?s)library is not installed.*library is not installed`)
	require.NotRegexp(t, `(?m)^[EF]\d{4} `, c.driverLog(t))
	require.Empty(t, c.slices())
	c.requireNothingLeft()
}
