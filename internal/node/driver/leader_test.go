package driver

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
)

func TestIdleNodeWritesNothing(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		n.start().prepare("job", small)
		nodetest.Advance(4 * interval)
		require.Equal(t, v1alpha1.ReasonPrepared, n.readyReason("job"))
		n.api.TakeWrites()
		n.events.Take()
		nodetest.Advance(2 * discoveryIntervals * interval)
		require.Empty(t, n.api.TakeWrites())
		require.Empty(t, n.events.Take())
	})
}

func TestFirstStartServesOnlyAfterDiscovery(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		release := n.hang("Describe", "chip-1")
		p := n.start()
		require.False(t, p.serving.Load())
		release()
		nodetest.Advance(interval)
		require.True(t, p.serving.Load())
		require.Len(t, n.api.Devices(), 14)
	})
}

func TestRestartServesKnownCardsWhileDiscoveryHangs(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		n.start().stop()
		n.hang("Describe", "chip-1")
		p := n.launch()
		nodetest.Advance(firstDiscoveryWait)
		require.True(t, p.serving.Load())
		p.prepare("job", small)
	})
}

func TestSlowCardDelaysNoOther(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		release := n.hang("Check", "chip-1")
		n.start()
		require.Len(t, n.api.Tainted()["unchecked"], 7)
		n.backend.SetHealth(0, faulty("chip-0", "hot"))
		nodetest.Advance(interval)
		require.Len(t, n.api.Tainted()["hot"], 7)
		release()
		synctest.Wait()
		require.Empty(t, n.api.Tainted()["unchecked"])
	})
}

func TestRestartLiftsNoTaint(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		n.backend.SetHealth(0, device.Health{Alarms: faulty("chip-0", "xid-79").Faults})
		n.backend.SetHealth(1, faulty("chip-1", "hot"))
		n.start().stop()
		n.api.TakeWrites()
		n.start()
		require.Len(t, n.api.Tainted(), 2)
		require.Empty(t, n.api.TakeWrites())
	})
}

func TestLostJournalIsAdoptedBeforeTheCardsAreSynced(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		first := n.start()
		first.prepare("job", small)
		first.stop()
		require.NoError(t, os.Remove(filepath.Join(n.options.Host.PluginDir, "journal")))

		second := n.start()
		require.NotContains(t, strings.Join(n.events.Take(), "\n"), "occupied")
		second.unprepare("job")
		require.Empty(t, n.backend.Partitions())
	})
}

func TestSecondProcessServesAtOnceAndLeadsLater(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		first := n.start()
		second := n.launch()
		require.True(t, second.serving.Load())

		n.backend.Plug(2)
		nodetest.Advance((discoveryIntervals + 2) * interval)
		second.prepare("job", "chip-2-1s-0")
		nodetest.Advance(4 * interval)
		require.Equal(t, v1alpha1.ReasonPrepared, n.readyReason("job"))
		require.False(t, second.state.Snapshot().Leading)

		n.api.TakeWrites()
		first.stop()
		nodetest.Advance(2 * interval)
		require.True(t, second.state.Snapshot().Leading)
		require.False(t, first.state.Snapshot().Leading)
		require.Empty(t, n.api.TakeWrites())
	})
}

func TestOneFailedCallTaintsNothing(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		n.start()
		var failed atomic.Bool
		n.backend.Intercept(func(_ context.Context, call fake.Call) error {
			if call.Method == "Check" && failed.CompareAndSwap(false, true) {
				return errors.New("try again")
			}
			return nil
		})
		nodetest.Advance(interval)
		require.True(t, failed.Load())
		require.Empty(t, n.events.Take())

		n.backend.Fail("Check", errors.New("still broken"))
		nodetest.Advance(interval)
		require.Len(t, n.api.Tainted()["failing"], 14)
	})
}

func TestPartitionMadeByHandIsTaintedAround(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		n.start()
		require.NoError(t, n.backend.CreateByHand(0, small))
		nodetest.Advance(interval)
		require.Equal(t, map[string][]string{"occupied": {"chip-0", small, "chip-0-2s-0"}}, n.api.Tainted())
		require.Equal(t, []string{small}, n.backend.Partitions())
		n.backend.Reset(0)
		nodetest.Advance(interval)
		require.Empty(t, n.api.Tainted())
	})
}

// pinnedBackend keeps every card in the sliced mode.
type pinnedBackend struct{ *fake.Backend }

func (b pinnedBackend) Describe(ctx context.Context, address device.Address, config v1alpha1.Config) (device.Card, error) {
	card, err := b.Backend.Describe(ctx, address, config)
	card.PinnedMode = fake.SlicedMode
	return card, err
}

func TestCardThatADevicePluginMayServeKeepsItsMode(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		modes := func() []device.Mode { return []device.Mode{n.backend.Mode(0), n.backend.Mode(1)} }
		n.options.Backend = pinnedBackend{n.backend}
		n.usage.Store(nil)
		n.start()
		require.Equal(t, []device.Mode{fake.WholeMode, fake.WholeMode}, modes(), "the kubelet has not answered")

		n.usage.Store(&kubelet.Usage{Plugins: []kubelet.PluginDevice{{Resource: "fake.kerf.dev/chip", ID: "FAKE-0"}}})
		nodetest.Advance(2 * interval)
		require.Equal(t, []device.Mode{fake.WholeMode, fake.SlicedMode}, modes())
		require.Len(t, n.api.Tainted()["device-plugin"], 7)

		n.usage.Store(&kubelet.Usage{})
		nodetest.Advance(2 * interval)
		require.Equal(t, []device.Mode{fake.SlicedMode, fake.SlicedMode}, modes())
		require.Empty(t, n.api.Tainted())
	})
}

func TestIncidentConcernsOnlyItsClaim(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		p := n.start()
		p.prepare("hit", small)
		p.prepare("bystander", "chip-0-1s-1")
		n.backend.SetHealth(0, device.Health{Incidents: []device.Incident{{
			Fault: device.Fault{Chip: "chip-0", Message: "XID 94"}, Instance: &device.Instance{Chip: "chip-0", Profile: "1s"},
		}}})
		nodetest.Advance(2 * interval)
		require.Equal(t, v1alpha1.ReasonUnhealthy, n.readyReason("hit"))
		require.Equal(t, v1alpha1.ReasonPrepared, n.readyReason("bystander"))
		require.Empty(t, n.api.Tainted())
		n.requireEvent("FaultContained chip-0 stays in service: XID 94")

		p.unprepare("hit")
		p.prepare("next", small)
		nodetest.Advance(interval)
		require.Equal(t, v1alpha1.ReasonPrepared, n.readyReason("next"))
	})
}

func TestAbandonedClaimIsCollectedOnlyWhileTheKubeletAnswers(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		n.start().prepare("job", small)
		n.deleteClaim("job")
		nodetest.Advance(gracePeriod / 2)
		require.Equal(t, map[string][]string{"in-use": {"chip-0", small, "chip-0-2s-0"}}, n.api.Tainted())

		n.usage.Store(nil)
		nodetest.Advance(gracePeriod)
		n.usage.Store(&kubelet.Usage{})
		nodetest.Advance(gracePeriod - interval)
		require.Equal(t, []string{small}, n.backend.Partitions(), "the grace period began anew")

		nodetest.Advance(5 * interval)
		require.Empty(t, n.backend.Partitions())
		require.Empty(t, n.api.Tainted())
	})
}

func TestNamedClaimIsFollowedWithoutWaitingForAnInterval(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		n.start().prepare("named", small)
		nodetest.Advance(interval)

		deallocated := nodetest.Claim("named")
		deallocated.Status = resourceapi.ResourceClaimStatus{}
		n.api.PutClaim(deallocated)
		synctest.Wait()
		require.Contains(t, n.api.Tainted()["in-use"], small)

		n.api.PutClaim(nodetest.Claim("named", "chip-1-1s-0"))
		nodetest.Advance(time.Second)
		require.Equal(t, []string{small, "chip-1-1s-0"}, n.backend.Partitions())
		require.Equal(t, v1alpha1.ReasonPrepared, n.readyReason("named"))
	})
}
