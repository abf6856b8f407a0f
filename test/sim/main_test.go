package sim_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
)

// childNodeEnv holds the node's directory in a test's child process.
const childNodeEnv = "SIM_TEST_NODE"

const (
	patience = 20 * time.Second
	tick     = 2 * time.Millisecond
)

func libDir(t testing.TB) string {
	t.Helper()
	dir, err := sim.Libraries()
	require.NoError(t, err)
	return dir
}

func newNode(t *testing.T, hardware string) *sim.Node {
	t.Helper()
	node, err := sim.New(t.TempDir(), hardware, libDir(t))
	require.NoError(t, err)
	return node
}

// child returns a command that runs the current test again, on the node. A
// process binds NVML's symbols once, so each node needs a process of its own.
func child(t *testing.T, node *sim.Node) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Env = append(os.Environ(), childNodeEnv+"="+filepath.Dir(node.Root()), "GORACE=atexit_sleep_ms=0")
	cmd.Env = append(cmd.Env, node.Env()...)
	return cmd
}

// childNode returns the node, with NVML initialised, in a child process, and
// nil in the parent.
func childNode(t *testing.T) *sim.Node {
	t.Helper()
	dir := os.Getenv(childNodeEnv)
	if dir == "" {
		return nil
	}
	node, err := sim.Open(dir)
	require.NoError(t, err)
	require.Equal(t, nvml.SUCCESS, nvml.Init())
	return node
}

// withNVML runs body in a process that has loaded a new node's library.
func withNVML(t *testing.T, hardware string, body func(*sim.Node)) {
	t.Helper()
	if node := childNode(t); node != nil {
		body(node)
		return
	}
	output, err := child(t, newNode(t, hardware)).CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.NotContains(t, string(output), "no tests to run")
}

// must unwraps the result of an NVML call that has to succeed.
func must[T any](value T, ret nvml.Return) T {
	if ret != nvml.SUCCESS {
		panic(ret)
	}
	return value
}

// code keeps only the return code of an NVML call.
func code[T any](_ T, ret nvml.Return) nvml.Return { return ret }

func gpuByMinor(t *testing.T, minor int) nvml.Device {
	t.Helper()
	for index := range must(nvml.DeviceGetCount()) {
		if gpu := must(nvml.DeviceGetHandleByIndex(index)); must(gpu.GetMinorNumber()) == minor {
			return gpu
		}
	}
	require.FailNow(t, "no such GPU", "minor %d", minor)
	return nil
}

// create makes a GPU instance of the profile with the given index.
func create(gpu nvml.Device, index int, start, size uint32) (nvml.GpuInstance, nvml.Return) {
	profile := must(gpu.GetGpuInstanceProfileInfo(index))
	return gpu.CreateGpuInstanceWithPlacement(&profile, &nvml.GpuInstancePlacement{Start: start, Size: size})
}

func createCompute(gi nvml.GpuInstance, index int) (nvml.ComputeInstance, nvml.Return) {
	profile := must(gi.GetComputeInstanceProfileInfo(index, nvml.COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED))
	return gi.CreateComputeInstance(&profile)
}

func carve(t *testing.T, node *sim.Node, chip, profile string, start int) sim.Partition {
	t.Helper()
	partition, err := node.Carve(chip, profile, start)
	require.NoError(t, err)
	return partition
}

func partitions(t *testing.T, node *sim.Node) []sim.Partition {
	t.Helper()
	list, err := node.Partitions()
	require.NoError(t, err)
	return list
}

func requireMode(t *testing.T, node *sim.Node, chip string, current, pending bool) {
	t.Helper()
	gotCurrent, gotPending, err := node.MIGMode(chip)
	require.NoError(t, err)
	require.Equal(t, [2]bool{current, pending}, [2]bool{gotCurrent, gotPending}, "current and pending mode")
}

func readFile(t *testing.T, node *sim.Node, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(node.Root(), name))
	require.NoError(t, err)
	return string(content)
}
