package sim_test

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
)

const createCall = "nvmlDeviceCreateGpuInstanceWithPlacement"

func awaitFired(t *testing.T, node *sim.Node) {
	t.Helper()
	require.Eventually(t, func() bool {
		fired, err := node.Fired()
		return err == nil && fired > 0
	}, patience, tick)
}

func TestBadFaults(t *testing.T) {
	node := newNode(t, "h100-80")
	require.ErrorContains(t, node.Inject(sim.Fault{Effect: "explode"}), "unknown effect")
	require.ErrorContains(t, node.Inject(sim.Fault{Effect: sim.Fail, Chip: "gpu-1"}), "unknown chip")
	require.ErrorContains(t, node.Inject(sim.Fault{Effect: sim.Fail, Call: "GetName"}), "give a C name")
	require.ErrorContains(t, node.Inject(sim.Fault{Effect: sim.Fail, Skip: -1}), "negative")
	require.ErrorContains(t, node.SetLatency(sim.Latency{Calls: map[string]time.Duration{"Init": 1}}), "give a C name")
}

func TestFaultEffects(t *testing.T) {
	withNVML(t, "h100-80:mig=on", func(node *sim.Node) {
		for start, test := range []struct {
			fault sim.Fault
			want  nvml.Return
			made  int
		}{
			{sim.Fault{Effect: sim.Fail}, nvml.ERROR_UNKNOWN, 0},
			{sim.Fault{Effect: sim.Ignore}, nvml.SUCCESS, 0},
			{sim.Fault{Effect: sim.FailAfter, Code: int(nvml.ERROR_TIMEOUT)}, nvml.ERROR_TIMEOUT, 1},
		} {
			test.fault.Call = createCall
			require.NoError(t, node.Inject(test.fault))
			assert.Equal(t, test.want, code(create(gpuByMinor(t, 0), profile1g, uint32(start), 1)))
			assert.Len(t, partitions(t, node), test.made)
			require.NoError(t, node.ClearFaults())
		}
	})
}

func TestFaultMatchingAndTrace(t *testing.T) {
	withNVML(t, "l4:2", func(node *sim.Node) {
		sick, sound := gpuByMinor(t, 0), gpuByMinor(t, 1)
		require.NoError(t, node.Trace(true))
		require.NoError(t, node.Inject(sim.Fault{Chip: "gpu-0", Call: "nvmlDeviceGetPciInfo", Skip: 1, Times: 2, Effect: sim.Fail}))
		var want []sim.Call
		for _, fails := range []bool{false, true, true, false} {
			assert.Equal(t, fails, code(sick.GetPciInfo()) != nvml.SUCCESS)
			must(sick.GetName())
			must(sound.GetPciInfo())
			want = append(want,
				sim.Call{Chip: "gpu-0", Name: "nvmlDeviceGetPciInfo_v3"},
				sim.Call{Chip: "gpu-0", Name: "nvmlDeviceGetName"},
				sim.Call{Chip: "gpu-1", Name: "nvmlDeviceGetPciInfo_v3"})
		}
		fired, err := node.Fired()
		require.NoError(t, err)
		assert.Equal(t, 2, fired)

		require.NoError(t, node.Trace(false))
		must(sick.GetName())
		calls, err := node.Calls()
		require.NoError(t, err)
		assert.Equal(t, want, calls)
	})
}

func TestHang(t *testing.T) {
	for effect, madeWhileHung := range map[sim.Effect]int{sim.Hang: 0, sim.HangAfter: 1} {
		t.Run(string(effect), func(t *testing.T) {
			withNVML(t, "h100-80:2:mig=on", func(node *sim.Node) {
				stuck, other := gpuByMinor(t, 0), gpuByMinor(t, 1)
				require.NoError(t, node.SetLatency(sim.Latency{NodeLock: true}))
				require.NoError(t, node.Inject(sim.Fault{Chip: "gpu-0", Call: createCall, Effect: effect}))
				done := make(chan nvml.Return, 1)
				go func() { done <- code(create(stuck, profile1g, 0, 1)) }()

				awaitFired(t, node)
				assert.Len(t, partitions(t, node), madeWhileHung)
				must(create(other, profile1g, 0, 1))
				assert.Empty(t, done)

				require.NoError(t, node.ClearFaults())
				assert.Equal(t, nvml.SUCCESS, <-done)
				assert.Len(t, partitions(t, node), 2)
			})
		})
	}
}

func TestLatency(t *testing.T) {
	const gpus, delay = 8, 100 * time.Millisecond
	withNVML(t, "h100-80:8:mig=on", func(node *sim.Node) {
		// timeCreating makes an instance on each of the minors, all at once.
		timeCreating := func(nodeLock bool, minors ...int) time.Duration {
			require.NoError(t, node.Reboot())
			for _, chip := range node.Chips() {
				require.NoError(t, node.SetMIGMode(chip, true))
			}
			require.NoError(t, node.SetLatency(sim.Latency{Calls: map[string]time.Duration{createCall: delay}, NodeLock: nodeLock}))
			var wg sync.WaitGroup
			began := time.Now()
			for i, minor := range minors {
				gpu := gpuByMinor(t, minor)
				wg.Go(func() { must(create(gpu, profile1g, uint32(i%7), 1)) })
			}
			wg.Wait()
			return time.Since(began)
		}
		assert.Less(t, timeCreating(false, 0, 1, 2, 3, 4, 5, 6, 7), gpus*delay)
		assert.GreaterOrEqual(t, timeCreating(false, 0, 0), 2*delay)
		assert.GreaterOrEqual(t, timeCreating(true, 0, 1), 2*delay)
	})
}

func TestKilledClientLeavesStateWhole(t *testing.T) {
	if childNode(t) != nil {
		gpu := gpuByMinor(t, 0)
		for {
			gi := must(create(gpu, profile3g, 4, 4))
			ci := must(createCompute(gi, nvml.COMPUTE_INSTANCE_PROFILE_3_SLICE))
			require.Equal(t, nvml.SUCCESS, ci.Destroy())
			require.Equal(t, nvml.SUCCESS, gi.Destroy())
		}
	}

	node := newNode(t, "h100-80")
	bystander := carve(t, node, "gpu-0", "1g.10gb", 0)
	migDir := filepath.Join(node.Root(), "proc/driver/nvidia/capabilities/gpu0/mig")
	for round := range 20 {
		client := child(t, node)
		require.NoError(t, client.Start())
		require.Eventually(t, func() bool {
			list, err := node.Partitions()
			return assert.NoError(t, err) && len(list) == 2
		}, patience, tick)
		time.Sleep(time.Duration(round) * 137 * time.Microsecond)
		require.NoError(t, client.Process.Kill())
		require.ErrorContains(t, client.Wait(), "killed")

		left := partitions(t, node)
		require.Equal(t, bystander, left[0])
		for _, p := range left[1:] {
			assert.FileExists(t, fmt.Sprintf("%s/gi%d/access", migDir, p.ID))
			require.NoError(t, node.Destroy("gpu-0", p.ID))
		}
	}
	require.NoError(t, node.Destroy("gpu-0", bystander.ID))
	stale, err := filepath.Glob(migDir + "/*")
	require.NoError(t, err)
	assert.Empty(t, stale)
}
