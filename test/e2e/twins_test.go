package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/util/claimtemplate"
)

func requestOfOneGiB(selectors ...resourceapi.DeviceSelector) resourceapi.DeviceRequest {
	share := request("share", "shared.gpu.nvidia.com", 1, selectors...)
	share.Exactly.Capacity = claimtemplate.Share{Memory: 1 << 30}.Capacity()
	return share
}

// testSharesFollowTheOrder needs an idle node with three GPUs.
func testSharesFollowTheOrder(t *testing.T, c *cluster) {
	uuid := *c.device("gpu-2").Attributes["uuid"].StringValue
	c.start("opener", requestOfOneGiB(selecting(fmt.Sprintf("device.attributes[%q].uuid == %q", gpuDriver, uuid))...))
	c.eventually(func(t *assert.CollectT) {
		pool := orderOf(c.slices())
		require.Equal(t, []string{"gpu-2-shared", "gpu-0-shared", "gpu-1-shared"}, pool[len(pool)-1])
	})
	c.start("joiner", requestOfOneGiB())
	require.Equal(t, "gpu-2-shared", c.allocated("joiner")[0].Name)
	c.stop("opener", "joiner")
}

// testTwinShrinksAfterItsLastShare needs an idle node with one GPU, whose twin has the default capacity.
func testTwinShrinksAfterItsLastShare(t *testing.T, c *cluster) {
	mostShares := func() int64 { return new(c.device("gpu-0-shared").Capacity[v1alpha1.CapacityShares].Value).Value() }
	c.start("tenant", requestOfOneGiB())
	c.configure(`{match: {chips: [gpu-0]}, shares: {max: 1}}`)
	c.awaitWithheld("retiring", device.isTwin)
	c.createClaim("next", requestOfOneGiB())
	c.createPod("next", "next")
	require.Contains(t, c.waitForWarning("Pod", "next", "FailedScheduling"), "cannot allocate all claims")
	c.awaitSyncRounds(8) // a device that no claim has is retired in four
	require.EqualValues(t, v1alpha1.DefaultMaxShares, mostShares())

	c.stop("tenant")
	c.probe("next")
	require.EqualValues(t, 1, mostShares())
	c.stop("next")
	c.requireNothingLeft()
}
