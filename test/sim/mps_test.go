package sim_test

import (
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/cuda"
	"github.com/kerf-dra/kerf/test/sim/mps"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// daemon is an MPS control daemon inside the test's process.
type daemon struct {
	// pipe is the variable that makes a process a client.
	pipe, socket string
}

// pipeDirectory returns the variable for a new directory. A socket's path is too short for t.TempDir.
func pipeDirectory(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "mps")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return "CUDA_MPS_PIPE_DIRECTORY=" + dir
}

func startDaemon(t *testing.T, node *sim.Node, env ...string) daemon {
	t.Helper()
	pipe := pipeDirectory(t)
	opts := mps.Options{Machine: machineOf(t, node), Env: environment(append(env, pipe)...), Log: log.New(io.Discard, "", 0)}
	running, err := mps.Listen(opts)
	require.NoError(t, err)
	ended := make(chan error, 1)
	go func() { ended <- running.Serve() }()
	d := daemon{pipe: pipe, socket: cuda.ControlSocket(opts.Machine, opts.Env)}
	t.Cleanup(func() {
		_, _ = mps.Send(d.socket, "quit") // The test may have done that.
		assert.NoError(t, <-ended)
	})
	return d
}

func (d daemon) send(t *testing.T, command ...any) string {
	t.Helper()
	output, err := mps.Send(d.socket, fmt.Sprintln(command...))
	require.NoError(t, err)
	return strings.TrimSpace(output)
}

func TestMPSLimitsEachProcess(t *testing.T) {
	t.Parallel()
	node := newNode(t, "l4")
	d := startDaemon(t, node)
	d.send(t, "set_default_active_thread_percentage 50")
	d.send(t, "set_default_device_pinned_mem_limit 0 4G")
	require.NoError(t, startApp(t, node, d.pipe).Allocate(3*gib))

	const memory, threads = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE="
	const unlimited = l4Memory - 3*gib - 256*mib - 32*mib
	for name, c := range map[string]struct {
		env             []string
		limit           uint64
		multiprocessors int
	}{
		"the server's limits":        {[]string{d.pipe}, 4 * gib, 28},
		"lower limits":               {[]string{d.pipe, memory + "0=1024M", threads + "20"}, gib, 10},
		"higher limits":              {[]string{d.pipe, memory + "0=8G", threads + "90"}, 4 * gib, 28},
		"an entry for a missing GPU": {[]string{d.pipe, memory + "0=1G,1=1G"}, unlimited, 28},
		"no daemon":                  {[]string{pipeDirectory(t), memory + "0=1G", threads + "20"}, unlimited, 58},
	} {
		t.Run(name, func(t *testing.T) {
			a := startApp(t, node, c.env...)
			a.requireRoom(t, c.limit-256*mib, l4Memory)
			require.Equal(t, c.multiprocessors, a.Device.Multiprocessors)
		})
	}
}

func TestMPSDefaultsAreForTheNextServer(t *testing.T) {
	t.Parallel()
	node := newNode(t, "l4")
	d := startDaemon(t, node)
	require.Empty(t, d.send(t, "get_server_list"))
	d.send(t, "set_default_device_pinned_mem_limit 1 1G") // There is no such device.
	require.NoError(t, startApp(t, node, d.pipe).Exit())

	d.send(t, "set_default_device_pinned_mem_limit 0 2G")
	a := startApp(t, node, d.pipe)
	a.requireRoom(t, l4Memory-288*mib, l4Memory)
	require.NoError(t, a.Exit())

	d.send(t, "shutdown_server", d.send(t, "get_server_list"))
	startApp(t, node, d.pipe).requireRoom(t, 2*gib-256*mib, l4Memory)
}

func TestMPSCapsItsClients(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		hardware, profile string
		want              int
	}{{"l4", "", 48}, {"l4:driver=590", "", 60}, {"h100-80", "1g.10gb", 5}} {
		node := newNode(t, c.hardware)
		if c.profile != "" {
			carve(t, node, "gpu-0", c.profile, 0)
		}
		d := startDaemon(t, node)
		a := startApp(t, node, d.pipe)
		for range c.want - 1 {
			_, err := a.Device.NewContext()
			require.NoError(t, err)
		}
		requireRefused(t, cuda.ErrMPSMaxClients, node, d.pipe)
	}
}

func TestAFaultStopsAllClientsOfAServer(t *testing.T) {
	t.Parallel()
	node := newNode(t, "l4")
	d := startDaemon(t, node)
	culprit, neighbour, outsider := startApp(t, node, d.pipe), startApp(t, node, d.pipe), startApp(t, node)
	require.NoError(t, node.IllegalAddress("gpu-0", startApp(t, node).ID().PID()))
	require.NoError(t, outsider.Synchronize(), "without MPS a fault stops only its process")

	require.NoError(t, node.IllegalAddress("gpu-0", culprit.ID().PID()))
	require.ErrorIs(t, neighbour.Allocate(mib), cuda.ErrIllegalAddress)
	require.NoError(t, outsider.Synchronize())
	require.NoError(t, culprit.Exit())
	requireRefused(t, cuda.ErrMPSServerNotReady, node, d.pipe)
	require.NoError(t, neighbour.Exit())
	require.NoError(t, startApp(t, node, d.pipe).Synchronize())
}

func TestAnMPSServerKeepsItsPartition(t *testing.T) {
	t.Parallel()
	node := newNode(t, "h100-80")
	other, served := carve(t, node, "gpu-0", "1g.10gb", 0), carve(t, node, "gpu-0", "1g.10gb", 1)
	d := startDaemon(t, node, "CUDA_VISIBLE_DEVICES="+served.UUID)
	a := startApp(t, node, d.pipe)
	require.Equal(t, served.UUID, a.Device.UUID)
	require.NoError(t, a.Exit())

	require.NoError(t, node.Destroy("gpu-0", other.ID))
	require.ErrorIs(t, node.Destroy("gpu-0", served.ID), nvidia.ErrInUse)
	d.send(t, "quit")
	require.NoError(t, node.Destroy("gpu-0", served.ID))

	// The daemon starts without its device, but its server does not.
	requireRefused(t, cuda.ErrMPSConnectionFailed, node, startDaemon(t, node, "CUDA_VISIBLE_DEVICES="+served.UUID).pipe)
}

func TestMPSUnderExclusiveProcess(t *testing.T) {
	t.Parallel()
	node := newNode(t, "l4")
	d := startDaemon(t, node)
	first := startApp(t, node, d.pipe)
	require.NoError(t, first.Device.SetComputeMode(nvidia.ComputeExclusiveProcess))
	second := startApp(t, node, d.pipe)
	requireRefused(t, cuda.ErrDeviceUnavailable, node)

	require.NoError(t, first.Exit())
	require.NoError(t, second.Exit())
	startApp(t, node)
	requireRefused(t, cuda.ErrDeviceUnavailable, node, d.pipe)
}
