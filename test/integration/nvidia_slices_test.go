package integration

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/test/rig"
)

// withoutTwins is a rule that leaves a GPU only its exclusive devices.
const withoutTwins = "{shares: {enabled: false}}"

// The figures are those that NVIDIA's DRA driver published on a real GB200.
func TestGB200MatchesNVIDIAsDriver(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "gb200:4")
	published := map[string]resourceapi.Device{}
	for _, device := range r.Devices() {
		published[device.Name] = device
	}
	require.Len(t, published, 4*27, "each GPU has 25 placements, itself and its twin")

	capacities := strings.Fields("memory multiprocessors copyEngines decoders encoders jpegEngines ofaEngines")
	counters := strings.Fields("memory multiprocessors copy-engines decoders encoders jpeg-engines ofa-engines")
	for _, want := range []struct {
		prefix, profile, figures string
		size                     int
		starts                   []int
	}{
		{"gpu-2", "", "188928Mi 152 16 7 0 7 2", 8, []int{0}},
		{"gpu-2-mig-1g23gb-19", "1g.23gb", "20992Mi 18 2 1 0 1 0", 1, []int{0, 1, 2, 3, 4, 5, 6}},
		{"gpu-2-mig-1g23gb-me-20", "1g.23gb+me", "20992Mi 18 2 1 0 1 1", 1, []int{0, 1, 2, 3, 4, 5, 6}},
		{"gpu-2-mig-1g47gb-15", "1g.47gb", "46848Mi 32 2 1 0 1 0", 2, []int{0, 2, 4, 6}},
		{"gpu-2-mig-2g47gb-14", "2g.47gb", "46848Mi 38 4 2 0 2 0", 2, []int{0, 2, 4}},
		{"gpu-2-mig-3g93gb-9", "3g.93gb", "92Gi 72 6 3 0 3 0", 4, []int{0, 4}},
		{"gpu-2-mig-4g93gb-5", "4g.93gb", "92Gi 76 8 4 0 4 1", 4, []int{0}},
		{"gpu-2-mig-7g186gb-0", "7g.186gb", "188928Mi 152 16 7 0 7 2", 8, []int{0}},
	} {
		for _, start := range want.starts {
			name, kind, uuid := fmt.Sprintf("%s-%d", want.prefix, start), "mig", "parentUUID"
			if want.profile == "" {
				name, kind, uuid = want.prefix, "gpu", "uuid"
			}
			require.Contains(t, published, name)
			device := published[name]
			for attribute, value := range map[string]string{
				"type": kind, "profile": want.profile, uuid: r.Inventory.Cards[2].ID,
				"architecture": "Blackwell", "brand": "Nvidia", "productName": "NVIDIA GB200",
				"cudaComputeCapability": "10.0.0", "cudaDriverVersion": "13.0.0", "driverVersion": "580.105.8",
			} {
				require.Equal(t, value, attributeOf(device, attribute), "%s of %s", attribute, name)
			}
			for _, standard := range []string{"pciBusID", "pcieRoot", "numaNode"} {
				require.NotEmpty(t, attributeOf(device, "resource.kubernetes.io/"+standard), "%s of %s", standard, name)
			}

			consumed := map[string]string{}
			for i, figure := range strings.Fields(want.figures) {
				capacity := device.Capacity[resourceapi.QualifiedName(capacities[i])].Value
				require.Equal(t, figure, capacity.String(), "%s of %s", capacities[i], name)
				consumed[counters[i]] = figure
			}
			for slice := range want.size {
				consumed[fmt.Sprintf("memory-slice-%d", start+slice)] = "1"
			}
			if want.profile == "" || want.profile == "1g.23gb+me" {
				consumed["profile-20-instances"] = "1" // Kerf's own
			}
			require.Len(t, device.ConsumesCounters, 1)
			require.Equal(t, "gpu-2-counter-set", device.ConsumesCounters[0].CounterSet)
			require.Equal(t, consumed, amounts(device.ConsumesCounters[0].Counters), name)
		}
	}
	set := r.Slices()[0].Spec.SharedCounters[2]
	require.Equal(t, "gpu-2-counter-set", set.Name)
	require.True(t, maps.Equal(amounts(published["gpu-2"].ConsumesCounters[0].Counters), amounts(set.Counters)))

	me := rig.Profile("1g.23gb+me")
	require.Len(t, r.Scheduler().GrantAll(me, me, me, me, me), 4, "one +me per GPU")
}

func attributeOf(device resourceapi.Device, name string) string {
	switch a := device.Attributes[resourceapi.QualifiedName(name)]; {
	case a.StringValue != nil:
		return *a.StringValue
	case a.VersionValue != nil:
		return *a.VersionValue
	case a.IntValue != nil:
		return fmt.Sprint(*a.IntValue)
	}
	return ""
}

func amounts(counters map[string]resourceapi.Counter) map[string]string {
	text := map[string]string{}
	for name, counter := range counters {
		text[name] = counter.Value.String()
	}
	return text
}

func names(devices []resourceapi.Device) (all []string) {
	for _, device := range devices {
		all = append(all, device.Name)
	}
	return all
}

func TestOrderKeepsRoomForLargeProfiles(t *testing.T) {
	t.Parallel()
	scheduler := rig.New(t, "h100-80").Scheduler()
	g1, g2, g3, g4 := rig.Profile("1g.10gb"), rig.Profile("2g.20gb"), rig.Profile("3g.40gb"), rig.Profile("4g.40gb")
	for _, claims := range [][]string{{g1, g4}, {g3, g4}, {g2, g1, g4}, {g1, g2, g4}, {g1, g1, g1, g4}, {g1, g1, g1, g1, g1, g2}} {
		require.Len(t, scheduler.GrantAll(claims...), len(claims), claims)
	}
}

func TestSmallestPlainPartitionComesFirst(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		hardware, memory string
		held             []string
		want             string
	}{
		{"h100-80", "1Gi", nil, "gpu-0-mig-1g10gb-19-6"},
		{"h100-80", "19Gi", nil, "gpu-0-mig-1g20gb-15-6"},
		{"h100-80", "20Gi", nil, "gpu-0-mig-3g40gb-9-4"},
		{"rtx-pro-6000", "19Gi", nil, "gpu-0-mig-1g24gb-14-0"},
		{"h100-80,l4,a30", "5Gi", nil, "gpu-2-mig-1g6gb-14-0"},
		{"h100-80,l4,a30", "21Gi", nil, "gpu-1"},
		// The next GPU's small partition, and not this one's larger.
		{"h100-80:2", "1Gi", []string{"gpu-0-mig-4g40gb-5-0", "gpu-0-mig-2g20gb-14-4", "gpu-0-mig-1g10gb-19-6"}, "gpu-1-mig-1g10gb-19-6"},
	} {
		require.Equal(t, c.want, rig.New(t, c.hardware).Scheduler().Grant(c.held, rig.Memory(c.memory)), "%s on %s", c.memory, c.hardware)
	}
}

func TestAmpereServesItsCurrentMode(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "a100-40,a100-40:mig=off")
	on, off := r.Inventory.Cards[0], r.Inventory.Cards[1]
	require.Len(t, on.Devices, 25)
	require.NotContains(t, names(r.Devices()), "gpu-0")
	require.Contains(t, on.Notes[0], "nvidia-smi -i "+on.ID+" -mig 0")
	require.Len(t, off.Devices, 2)
	require.Equal(t, "gpu-1", off.Devices[0].DeviceName)
	require.Equal(t, "gpu-1-shared", off.Devices[1].DeviceName)
	require.Contains(t, off.Notes[0], "nvidia-smi -i "+off.ID+" -mig 1")
	require.Equal(t, "535.104.5", attributeOf(r.Devices()[0], "driverVersion"))
}

func TestSixteenGPUsFitTheAPILimits(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80:16")
	for _, slice := range r.Slices() {
		require.LessOrEqual(t, len(slice.Spec.Devices), 64)
		require.LessOrEqual(t, len(slice.Spec.SharedCounters), 8)
	}
	require.Len(t, r.Devices(), 16*27)
	require.Equal(t, "gpu-15", r.Scheduler().Grant(nil, rig.Named("gpu-15")))
}

func TestUnknownGPUFitsTheCounterLimit(t *testing.T) {
	t.Parallel()
	require.LessOrEqual(t, len(rig.New(t, "testdata/unheard-of.yaml").Slices()[0].Spec.SharedCounters[0].Counters), 32)
}

func TestWithoutCountersNothingOverlaps(t *testing.T) {
	t.Parallel()
	pool := publish.Whole(rig.New(t, "h100-80,a100-80,l4").Inventory.Cards, nil)
	require.Len(t, pool, 1)
	require.Equal(t, []string{"gpu-0", "gpu-1-mig-7g80gb-0-0", "gpu-2"}, names(pool[0].Devices))
	for _, device := range pool[0].Devices {
		require.Empty(t, device.ConsumesCounters)
	}
}
