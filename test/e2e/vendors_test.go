package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/lab"
)

func TestOnlyTheNodesVendorsAreServed(t *testing.T) {
	t.Parallel()
	for hardware, want := range map[string][]string{
		"h100-80":       {lab.GPUDriver},
		"910b3":         {lab.NPUDriver},
		"h100-80,910b3": {lab.GPUDriver, lab.NPUDriver},
		"none":          nil,
	} {
		t.Run(hardware, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, lab.Options{Hardware: hardware})
			var pods []string
			if slices.Contains(want, lab.GPUDriver) {
				c.requireSees(c.start("mig", migRequest("1g.10gb")), c.allocated("mig")...)
				pods = append(pods, "mig")
			}
			if slices.Contains(want, lab.NPUDriver) {
				c.requireSeesVNPU(c.start("vnpu", request("vnpu", lab.VNPUClass, 1)), c.allocated("vnpu")[0])
				pods = append(pods, "vnpu")
			}
			require.Len(t, c.partitions(), len(want))
			c.stop(pods...)

			// With nothing to publish, only its log shows that Kerf has started.
			c.eventually(func(t *assert.CollectT) {
				log, err := c.Log(lab.Driver)
				require.NoError(t, err)
				require.Equal(t, 2-len(want), strings.Count(log, "library is not installed"), log)
			})
			log, err := c.Log(lab.Driver)
			require.NoError(t, err)
			require.NotRegexp(t, `(?m)^[EF]\d{4} `, log)

			var published []string
			for _, slice := range c.slices() {
				published = append(published, slice.Spec.Driver)
			}
			slices.Sort(published)
			require.Equal(t, want, slices.Compact(published))
			c.requireNothingLeft()
		})
	}
}
