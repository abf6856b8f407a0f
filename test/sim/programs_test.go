package sim_test

import (
	"bufio"
	"debug/elf"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
)

// host runs real programs on a node.
type host struct {
	*sim.Node
	t     *testing.T
	probe string
	env   []string
}

func (h host) with(env ...string) host {
	h.env = append(env, h.env...)
	return h
}

func (h host) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.t.Context(), program, args...)
	cmd.Env = append(h.Env(), h.env...)
	return cmd
}

// allocation is the lab's probe, running.
type allocation struct {
	*exec.Cmd
	// report is its line about CUDA.
	report string
	stderr strings.Builder
}

func (h host) allocate(amount string) *allocation {
	h.t.Helper()
	a := &allocation{Cmd: h.command(h.probe, "-allocate", amount)}
	a.Stderr = &a.stderr
	output, err := a.StdoutPipe()
	require.NoError(h.t, err)
	require.NoError(h.t, a.Start())
	h.t.Cleanup(a.kill)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if report, found := strings.CutPrefix(lines.Text(), "cuda    device 0 "); found {
			a.report = report
			return a
		}
	}
	require.FailNow(h.t, "the probe gave no report", "%v: %s", a.Wait(), &a.stderr)
	return nil
}

func (a *allocation) kill() {
	_ = a.Process.Kill() // It may have ended already.
	_ = a.Wait()
}

func (h host) control(command string, args ...string) (string, error) {
	cmd := h.command(filepath.Join(h.Root(), "usr/bin/nvidia-cuda-mps-control"), args...)
	cmd.Stdin = strings.NewReader(command)
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (h host) mustControl(command string, args ...string) string {
	h.t.Helper()
	output, err := h.control(command, args...)
	require.NoError(h.t, err, output)
	return output
}

func TestRealProcesses(t *testing.T) {
	t.Parallel()
	probe := filepath.Join(t.TempDir(), "probe")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", probe, "../lab/cmd/probe").CombinedOutput()
	require.NoError(t, err, "%s", output)
	for name, test := range map[string]func(*testing.T, host){
		"a killed process frees its memory": testKilledProcess,
		"the MPS control program":           testMPSControl,
		"the stand-in for HAMi-core":        testHAMiCore,
	} {
		t.Run(name, func(t *testing.T) { test(t, host{Node: newNode(t, "l4"), t: t, probe: probe}) })
	}
}

func testKilledProcess(t *testing.T, h host) {
	holder := h.allocate("20Gi")
	require.Equal(t, "total 23034Mi free 22778Mi multiprocessors 58 throttle 0% allocate 20480Mi CUDA_SUCCESS", holder.report)
	refused := h.allocate("4Gi")
	require.Equal(t, "total 23034Mi free 2042Mi multiprocessors 58 throttle 0% allocate 4096Mi CUDA_ERROR_OUT_OF_MEMORY", refused.report)
	require.EqualError(t, refused.Wait(), "exit status 1")

	holder.kill()
	require.Contains(t, h.allocate("22778Mi").report, "CUDA_SUCCESS")
}

func testMPSControl(t *testing.T, h host) {
	h = h.with(pipeDirectory(t))
	_, err := h.control("get_server_list")
	require.Error(t, err, "there is no daemon")

	killed := h.command(filepath.Join(h.Root(), "usr/bin/nvidia-cuda-mps-control"), "-f")
	require.NoError(t, killed.Start())
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		_, err := h.control("set_default_active_thread_percentage 25\nset_default_device_pinned_mem_limit 0 2048M\n")
		require.NoError(t, err)
	}, patience, tick)
	refusal, _ := h.control("", "-d")
	require.Contains(t, refusal, "already running")

	terminated, orphan := h.allocate("1Gi"), h.allocate("1Gi")
	require.Equal(t, "total 23034Mi free 1792Mi multiprocessors 14 throttle 0% allocate 1024Mi CUDA_SUCCESS", orphan.report)
	server := h.mustControl("get_server_list")
	require.Contains(t, strings.Fields(h.mustControl("get_client_list "+server)), fmt.Sprint(orphan.Process.Pid))
	h.mustControl(fmt.Sprintln("terminate_client", server, terminated.Process.Pid))
	require.Error(t, terminated.Wait())
	require.Contains(t, terminated.stderr.String(), "CUDA_ERROR_MPS_CLIENT_TERMINATED")

	require.NoError(t, killed.Process.Kill())
	require.Error(t, killed.Wait())
	require.Error(t, orphan.Wait())
	require.Contains(t, orphan.stderr.String(), "CUDA_ERROR_MPS_RPC_FAILURE")

	h.mustControl("", "-d")
	require.Equal(t, "100.0", h.mustControl("get_default_active_thread_percentage\nquit"))
}

func testHAMiCore(t *testing.T, h host) {
	container := func() host {
		return h.with("LD_PRELOAD="+h.HAMiCore(), "CUDA_DEVICE_MEMORY_SHARED_CACHE="+filepath.Join(t.TempDir(), "cache"))
	}
	limited := container()
	first := limited.with("CUDA_DEVICE_MEMORY_LIMIT=1g", "CUDA_DEVICE_MEMORY_LIMIT_0=3072m", "CUDA_DEVICE_SM_LIMIT=20").allocate("2Gi")
	require.Equal(t, "total 3072Mi free 2816Mi multiprocessors 58 throttle 20% allocate 2048Mi CUDA_SUCCESS", first.report)
	// The cache binds a process that lacks the variables.
	second := limited.allocate("513Mi")
	require.Equal(t, "total 3072Mi free 512Mi multiprocessors 58 throttle 20% allocate 513Mi CUDA_ERROR_OUT_OF_MEMORY", second.report)
	second.kill()
	first.kill()
	require.Contains(t, limited.allocate("2816Mi").report, "CUDA_SUCCESS")

	require.Contains(t, container().with("CUDA_DEVICE_MEMORY_LIMIT_0=0m").allocate("8Gi").report, "CUDA_SUCCESS", "0 is no limit")

	// So, as with HAMi-core, no program starts in a container that lacks libcuda.
	library, err := elf.Open(h.HAMiCore())
	require.NoError(t, err)
	defer func() { assert.NoError(t, library.Close()) }()
	needed, err := library.ImportedLibraries()
	require.NoError(t, err)
	require.Contains(t, needed, "libcuda.so.1")
}
