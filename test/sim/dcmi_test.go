package sim_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/ascend"
)

func TestDCMI(t *testing.T) {
	client := filepath.Join(t.TempDir(), "dcmi")
	output, err := exec.CommandContext(t.Context(), "gcc", "-std=gnu11", "-o", client, "testdata/dcmi.c", "-ldl", "-pthread").CombinedOutput()
	require.NoError(t, err, "%s", output)
	run := func(node *sim.Node, args ...string) (string, error) {
		args = append([]string{filepath.Join(node.Root(), ascend.LibraryPath)}, args...)
		output, err := exec.CommandContext(t.Context(), client, args...).CombinedOutput()
		return string(output), err
	}

	t.Run("results", func(t *testing.T) {
		node := newNode(t, "l4,910b3:2:first=2")
		require.NoError(t, node.SetHealth("npu-2", 3))
		got, err := run(node)
		require.NoError(t, err, got)
		require.Equal(t, `before init -8012
card 4, logic 1, physical 2, health 3
DDR -8255, v2 1
vNPUs 0, cores 20, CPUs 6, groups ffffffff
foreign id -8001
chosen id 132, bus ffffffff
vNPUs 2, cores 20, CPUs 7, groups ffffffff
vir05_1c_16g, MiB 15360, group ffffffff, in base 3
wrong size -8001
absent -8008
all 0
vNPUs 0, cores 20, CPUs 6, groups ffffffff
`, got)
	})

	t.Run("an old driver lacks symbols", func(t *testing.T) {
		got, err := run(newNode(t, "910b3:first=2:driver=old"))
		require.NoError(t, err, got)
		require.Contains(t, got, "v2 0\n")
	})

	t.Run("faults and the call log", func(t *testing.T) {
		node := newNode(t, "910b3:first=2")
		require.NoError(t, node.Trace(true))
		require.NoError(t, node.Inject(sim.Fault{Chip: "npu-2", Call: "dcmi_set_destroy_vdevice", Effect: sim.Fail}))
		got, err := run(node)
		require.NoError(t, err, got)
		require.Contains(t, got, "all -8005\n")
		require.Len(t, partitions(t, node), 2)
		calls, err := node.Calls()
		require.NoError(t, err)
		require.Contains(t, calls, sim.Call{Chip: "npu-2", Name: "dcmi_create_vdevice"})
	})

	t.Run("absent chips and an unloaded driver", func(t *testing.T) {
		node := newNode(t, "910b3:2:first=2")
		require.NoError(t, node.SetUnplugged("npu-2", true))
		got, err := run(node)
		require.NoError(t, err, got)
		require.Contains(t, got, "physical 3, health 0\n")

		require.NoError(t, node.SetLost("npu-3", true))
		got, err = run(node)
		require.NoError(t, err, got)
		require.Contains(t, got, fmt.Sprintf("all %d\n", int(ascend.ErrNoDevice)))

		require.NoError(t, node.UnloadDriver("ascend"))
		got, err = run(node)
		require.NoError(t, err, got)
		require.Contains(t, got, "all -8012\n", "dcmi_init has failed")

		require.NoError(t, node.LoadDriver("ascend", ""))
		got, err = run(node)
		require.NoError(t, err, got)
		require.Contains(t, got, "physical 3, health 0\n")
	})

	t.Run("overlapping calls end the process", func(t *testing.T) {
		node := newNode(t, "910b3")
		require.NoError(t, node.Inject(sim.Fault{Call: "dcmi_get_device_health", Effect: sim.Hang}))
		got, err := run(node, "overlap")
		require.Error(t, err)
		require.Contains(t, got, "not thread-safe")
	})
}
