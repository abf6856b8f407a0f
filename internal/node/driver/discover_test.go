package driver

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
)

func allowProfiles(profiles ...string) v1alpha1.Rule {
	return v1alpha1.Rule{Settings: v1alpha1.Settings{Profiles: profiles}}
}

func TestDisallowedDeviceStaysUntilItsClaimIsOver(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		p := n.start()
		p.prepare("holder", "chip-0-2s-0")
		n.config.Set(allowProfiles("1s"))
		nodetest.Advance(interval)
		require.Len(t, n.api.Tainted()["retiring"], 4)

		nodetest.Advance(20 * interval)
		require.Equal(t, map[string][]string{"retiring": {"chip-0-2s-0", "chip-0-2s-2"}}, n.api.Tainted())
		require.Len(t, n.api.Devices(), 12)

		p.unprepare("holder")
		nodetest.Advance((schedulerIntervals + 2) * interval)
		require.Empty(t, n.api.Tainted())
		require.Len(t, n.api.Devices(), 10)

		n.config.Set()
		nodetest.Advance(interval)
		require.Len(t, n.api.Devices(), 14, "adding needs no wait")
	})
}

func TestRetirementFinishesWhereTheAPIServerDropsTaints(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		n.api.DropTaints.Store(true)
		p := n.start()
		n.requireEvent("DeviceTaintsDisabled")
		p.prepare("holder", "chip-0-2s-0")
		n.config.Set(allowProfiles("1s"))
		nodetest.Advance(interval)
		require.Len(t, n.api.Devices(), 11)

		p.unprepare("holder")
		synctest.Wait()
		require.Len(t, n.api.Devices(), 10, "the device leaves before another pod can take it")
		nodetest.Advance(3 * schedulerIntervals * interval)
		require.Empty(t, p.catalog.Snapshot().Retiring)
	})
}

func TestConfigurationThatDoesNotSuitACardChangesNothing(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		p := n.start()
		n.config.Set(allowProfiles("3s"))
		nodetest.Advance(interval)
		n.requireEvent(`CardProblem chip-0: .*profile "3s"`)
		require.True(t, p.Misconfigured())
		require.Len(t, n.api.Devices(), 14)
		require.Empty(t, n.api.Tainted())
	})
}

func TestReturningDriverTriggersDiscovery(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		n.start()
		n.backend.Intercept(func(context.Context, fake.Call) error { return device.Unloaded.Errorf("paused") })
		nodetest.Advance(20 * interval)
		require.Len(t, n.api.Tainted()["unavailable"], 14)
		require.Len(t, n.api.Tainted(), 1, "the chips are not unhealthy")

		n.backend.Plug(2)
		n.backend.Intercept(nil)
		nodetest.Advance(3 * interval)
		require.Len(t, n.api.Devices(), 21)
		require.Empty(t, n.api.Tainted())
	})
}

func TestDiscoveryBacksOff(t *testing.T) {
	const triggered, complete = true, true
	schedule, began := discoverySchedule{interval: time.Second}, time.Now()
	var seconds []int
	for second := range 45 {
		if now := began.Add(time.Duration(second) * time.Second); schedule.due(now) {
			schedule.record(now, nil, !triggered, !complete)
			seconds = append(seconds, second)
		}
	}
	require.Equal(t, []int{0, 1, 2, 4, 8, 16, 28, 40}, seconds)

	schedule.record(began, nil, triggered, !complete)
	require.True(t, schedule.due(began.Add(time.Second)), "a change starts the back-off anew")
	schedule.record(began, nil, triggered, complete)
	require.False(t, schedule.due(began.Add(11*time.Second)))
}
