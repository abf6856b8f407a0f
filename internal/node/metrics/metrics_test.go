package metrics

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/nodestate"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
	"github.com/kerf-dra/kerf/internal/node/status"
	"github.com/kerf-dra/kerf/internal/node/taint"
)

// gather returns each sample as "name label=value,label=value N". For a histogram, N is its count.
func gather(t *testing.T, collector prometheus.Collector) (samples []string) {
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(collector))
	families, err := registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			var labels []string
			for _, label := range metric.GetLabel() {
				labels = append(labels, label.GetName()+"="+label.GetValue())
			}
			value := metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + float64(metric.GetHistogram().GetSampleCount())
			samples = append(samples, fmt.Sprintf("%s %s %v", family.GetName(), strings.Join(labels, ","), value))
		}
	}
	return samples
}

func TestCallsStartAtZero(t *testing.T) {
	calls := NewCalls()
	calls.Observe(Prepare, time.Now(), nil)
	calls.Observe(Prepare, time.Now(), errors.New("no room"))
	require.Equal(t, []string{
		"kerf_call_duration_seconds call=prepare 2",
		"kerf_call_duration_seconds call=unprepare 0",
		"kerf_call_errors_total call=prepare 1",
		"kerf_call_errors_total call=unprepare 0",
	}, gather(t, calls))
}

// The first card has one slice in use, and the second is faulty.
func TestNodeGauges(t *testing.T) {
	catalog := &inventory.Snapshot{Inventory: inventory.Inventory{Cards: []device.Card{fake.Card(0), fake.Card(1)}, Problems: []string{"x"}}}
	record, admin := nodetest.Record("job", "chip-0-1s-0"), nodetest.Record("monitor", "chip-0-1s-1")
	admin.Admin, admin.ConsumesCounters = true, nil
	claim := types.NamespacedName{Namespace: nodetest.Namespace, Name: "job"}
	state := nodestate.Snapshot{
		Cards: map[string]nodestate.CardStatus{"FAKE-0": {}, "FAKE-1": {Faults: []device.Fault{{Chip: "chip-1", Code: "xid-79"}}}},
		Usage: kubelet.Usage{Claims: []kubelet.HeldDevice{{Claim: claim, Pod: "a"}, {Claim: claim, Pod: "a"}, {Claim: claim, Pod: "b"}}},
	}
	node := Node{
		Catalog: func() *inventory.Snapshot { return catalog },
		State:   func() nodestate.Snapshot { return state },
		Taints: func(catalog *inventory.Snapshot, state nodestate.Snapshot) []taint.Taint {
			return taint.Compute(fake.New(0).Vendor(), &v1alpha1.Config{}, catalog, state)
		},
		Prepared: func() ([]journal.Record, error) { return []journal.Record{record, admin}, nil },
		Identified: func() []status.Device {
			identity := v1alpha1.Identity{UUID: "MIG", ParentUUID: "FAKE-0", GPUInstanceID: new(7)}
			return []status.Device{{Record: record, Identity: identity}, {Record: admin, Identity: identity}}
		},
	}
	require.Equal(t, []string{"kerf_leader  0"}, gather(t, node), "only the leader has the other gauges")

	state.Leading = true
	require.Equal(t, []string{
		"kerf_chip_healthy chip=chip-0,model=Fake 4S,uuid=FAKE-0 1",
		"kerf_chip_healthy chip=chip-1,model=Fake 4S,uuid=FAKE-1 0",
		"kerf_device_info GPU_I_ID=7,UUID=FAKE-0,chip=chip-0,claim=job,device=chip-0-1s-0,namespace=default,pod=a,profile=1s 1",
		"kerf_device_info GPU_I_ID=7,UUID=FAKE-0,chip=chip-0,claim=job,device=chip-0-1s-0,namespace=default,pod=b,profile=1s 1",
		"kerf_free_partitions model=Fake 4S,profile=1s 3",
		"kerf_free_partitions model=Fake 4S,profile=2s 1",
		"kerf_free_partitions model=Fake 4S,profile=whole 0",
		"kerf_leader  1",
		"kerf_tainted_devices cause=xid-79,key=kerf.dev/unhealthy 7",
		"kerf_unserved_cards  1",
	}, gather(t, node))

	catalog.Cards[0].Chips[0].UUID = "\xff"
	require.Len(t, gather(t, node), 9, "a bad label costs one sample")
}

// Claim a has two shares of a partition's twin, and claim b has one.
func TestGaugesOfShares(t *testing.T) {
	const twin = "chip-0-2s-0-shared"
	records := []journal.Record{
		nodetest.ShareRecord("a", twin, "1"), nodetest.ShareRecord("a", twin, "2"), nodetest.ShareRecord("b", twin, "3"),
	}
	var identified []status.Device
	for _, record := range records {
		identified = append(identified, status.Device{Record: record})
	}
	catalog := &inventory.Snapshot{Inventory: inventory.Inventory{Cards: []device.Card{fake.SharedCard(0)}}}
	_, published, _ := catalog.Find(twin)
	published.Capacity["jpegEngines"] = 0 // no share consumes a twin's other capacities
	node := Node{
		Catalog:    func() *inventory.Snapshot { return catalog },
		State:      func() nodestate.Snapshot { return nodestate.Snapshot{Leading: true} },
		Taints:     func(*inventory.Snapshot, nodestate.Snapshot) []taint.Taint { return nil },
		Prepared:   func() ([]journal.Record, error) { return records, nil },
		Identified: func() []status.Device { return identified },
	}
	require.Equal(t, []string{
		"kerf_chip_healthy chip=chip-0,model=Fake 4S,uuid=FAKE-0 1",
		"kerf_device_info GPU_I_ID=,UUID=,chip=chip-0,claim=a,device=chip-0-2s-0-shared,namespace=default,pod=,profile=2s 1",
		"kerf_device_info GPU_I_ID=,UUID=,chip=chip-0,claim=b,device=chip-0-2s-0-shared,namespace=default,pod=,profile=2s 1",
		"kerf_free_partitions model=Fake 4S,profile=1s 2",
		"kerf_free_partitions model=Fake 4S,profile=2s 1",
		"kerf_free_partitions model=Fake 4S,profile=whole 0",
		"kerf_leader  1",
		"kerf_share_compute_ratio chip=chip-0,claim=a,device=chip-0-2s-0-shared,enforcement=mps,namespace=default 0.2",
		"kerf_share_compute_ratio chip=chip-0,claim=b,device=chip-0-2s-0-shared,enforcement=mps,namespace=default 0.1",
		"kerf_share_memory_bytes chip=chip-0,claim=a,device=chip-0-2s-0-shared,enforcement=cgroup,namespace=default 1.073741824e+09",
		"kerf_share_memory_bytes chip=chip-0,claim=b,device=chip-0-2s-0-shared,enforcement=cgroup,namespace=default 5.36870912e+08",
		"kerf_twin_allocated_ratio capacity=compute,chip=chip-0,device=chip-0-2s-0-shared,profile=2s 0.3",
		"kerf_twin_allocated_ratio capacity=memory,chip=chip-0,device=chip-0-2s-0-shared,profile=2s 0.75",
		"kerf_twin_allocated_ratio capacity=shares,chip=chip-0,device=chip-0-2s-0-shared,profile=2s 1",
		"kerf_unserved_cards  0",
	}, gather(t, node))
}

func TestProbes(t *testing.T) {
	probes := Probes{Driver: fake.Driver}
	require.ErrorContains(t, probes.Ready(), "not registered")
	probes.SetVendorAbsent(true)
	require.NoError(t, probes.Ready())
	probes.SetVendorAbsent(false)
	probes.SetRegistered(true)
	require.NoError(t, probes.Ready())

	require.NoError(t, probes.Alive())
	socket := filepath.Join(t.TempDir(), "dra.sock")
	require.NoError(t, os.WriteFile(socket, nil, 0o600))
	probes.SetSockets([]string{socket})
	require.NoError(t, probes.Alive())
	require.NoError(t, os.Remove(socket))
	require.ErrorIs(t, probes.Alive(), os.ErrNotExist)
}
