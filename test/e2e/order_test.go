package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/node/publish"
)

func TestSchedulerFollowsTheOrder(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80:3"))
	idle := c.slices()
	// awaitFirst waits until a device is listed before another.
	awaitFirst := func(first, second string) {
		c.eventually(func(t *assert.CollectT) {
			names := slices.Concat(orderOf(c.slices())...)
			require.Less(t, slices.Index(names, first), slices.Index(names, second))
		})
	}

	c.createClaimOn("large", c.device("gpu-2-mig-4g40gb-5-0"))
	c.createPod("large", "large")
	awaitFirst("gpu-2-mig-3g40gb-9-4", "gpu-0-mig-3g40gb-9-4")
	c.start("packed", migRequest("3g.40gb"))
	require.Equal(t, "gpu-2-mig-3g40gb-9-4", c.allocated("packed")[0].Name)

	c.stop("large", "packed")
	c.eventually(func(t *assert.CollectT) { require.Equal(t, orderOf(idle), orderOf(c.slices())) })

	c.run("a share joins the open twin", testSharesFollowTheOrder)
	requireSamePool(t, idle, c.slices())
}

func orderOf(pool []resourceapi.ResourceSlice) (order [][]string) {
	for _, slice := range pool {
		order = append(order, publish.Names(slice.Spec.Devices))
	}
	return order
}

// requireSamePool asserts that only the order within slices has changed, and
// so that the pool's generation has not.
func requireSamePool(t *testing.T, before, after []resourceapi.ResourceSlice) {
	t.Helper()
	require.Len(t, after, len(before))
	for i := range before {
		a, b := before[i].DeepCopy(), after[i].DeepCopy()
		for _, slice := range []*resourceapi.ResourceSlice{a, b} {
			slices.SortFunc(slice.Spec.Devices, func(a, b resourceapi.Device) int { return strings.Compare(a.Name, b.Name) })
		}
		require.Equal(t, a.UID, b.UID)
		require.Equal(t, a.Spec, b.Spec)
	}
}
