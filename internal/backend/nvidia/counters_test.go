package nvidia

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/device"
)

// smallGPU has four memory slices, and two optical flow engines of which the +me profile may use only one.
func smallGPU() (small, media, half, full profile) {
	return modelProfile{Name: "1g.6gb", ID: 14, Max: 4, MemoryMiB: 6000, SM: 14, Size: 1, Starts: []uint32{0, 1, 2, 3}}.profile(),
		modelProfile{Name: "1g.6gb+me", ID: 21, Max: 1, MemoryMiB: 6000, SM: 14, OFA: 1, Size: 1, Starts: []uint32{0, 1, 2, 3}}.profile(),
		modelProfile{Name: "2g.12gb", ID: 5, Max: 2, MemoryMiB: 12100, SM: 28, Size: 2, Starts: []uint32{0, 2}}.profile(),
		modelProfile{Name: "4g.24gb", ID: 0, Max: 1, MemoryMiB: 24100, SM: 56, OFA: 2, Size: 4, Starts: []uint32{0}}.profile()
}

func TestCountersAdmitWhatTheGPUDoes(t *testing.T) {
	small, media, half, full := smallGPU()
	counters := sharedCounters([]profile{small, media, half, full})
	for _, p := range []profile{small, media, half, full} {
		require.Equal(t, p.InstanceCount, p.maxInstances(counters), p.name)
	}
	require.EqualValues(t, 2*12100*device.MiB, counters[device.Memory], "two halves have more memory than the full profile")
	require.EqualValues(t, 1, counters["profile-21-instances"])
	require.NotContains(t, counters, "profile-14-instances")

	free := device.CounterSets{"gpu": counters}
	at := func(p profile, i int) device.CounterSets {
		return device.CounterSets{"gpu": p.consumption(p.placements[i], sharedCounters([]profile{small, media, half, full}))}
	}
	free.Sub(at(small, 1))
	require.False(t, free.Covers(at(half, 0)))
	require.True(t, free.Covers(at(half, 1)))
}

func TestOnlyStartingSlicesAreCountedWhereTheAPIHasNoRoom(t *testing.T) {
	counters := sharedCounters([]profile{modelProfile{Max: 4, MemoryMiB: 1, Size: 8, Starts: []uint32{0, 8, 16, 24}}.profile()})
	require.LessOrEqual(t, len(counters), resourceapi.ResourceSliceMaxCountersPerCounterSet)
	for slice := range 32 {
		require.Equal(t, slice%8 == 0, counters[fmt.Sprint("memory-slice-", slice)] == 1, slice)
	}
}

func TestDeviceNamesAreThoseOfNVIDIAsDriver(t *testing.T) {
	small, media, _, _ := smallGPU()
	require.Equal(t, "gpu-0-mig-1g6gb-14-3", small.deviceName("gpu-0", 3))
	require.Equal(t, "gpu-0-mig-1g6gb-me-21-0", media.deviceName("gpu-0", 0))
	require.True(t, media.size().Special)
	require.False(t, small.size().Special)
}
