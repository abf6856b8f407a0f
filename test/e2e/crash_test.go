package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/kerf-dra/kerf/internal/util/durable"
	"github.com/kerf-dra/kerf/test/harness"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

// TestCrashSweep kills the real binary at every kind of hardware call and at every step
// of every durable write, first of a Prepare and then of an Unprepare.
func TestCrashSweep(t *testing.T) {
	t.Parallel()
	for _, test := range []crashCase{
		{
			hardware: "h100-80:2", driver: lab.GPUDriver,
			rules:    "- shares: {profiles: [3g.40gb]}",
			devices:  []string{"gpu-0-mig-1g10gb-19-0", "gpu-0-mig-3g40gb-9-4-shared", "gpu-0-mig-3g40gb-9-4-shared", "gpu-1"},
			profiles: []string{"1g.10gb", "3g.40gb"},
		},
		{
			hardware: "910b3:2", driver: lab.NPUDriver,
			rules:    "- mode: dynamic",
			devices:  []string{"npu-0-vnpu-vir05-1c-16g-0", "npu-0-vnpu-vir10-3c-32g-0", "npu-1-vnpu-vir05-1c-16g-0"},
			profiles: []string{"vir05_1c_16g", "vir05_1c_16g", "vir10_3c_32g"},
		},
	} {
		t.Run(test.driver, func(t *testing.T) {
			t.Parallel()
			v := newVictim(t, test)
			for _, trap := range []trap{&hardwareTrap{victim: v}, writeTrap{v}} {
				v.sweep("Prepare", trap, func(claim *resourceapi.ResourceClaim, point int) bool {
					if !v.crash(trap, point, func() error { _, err := v.plugin.Prepare(t.Context(), claim); return err }) {
						return false
					}
					// The kubelet tries again, unless the pod was deleted meanwhile.
					if point%2 == 0 {
						v.requirePrepares(claim)
					}
					return true
				})
				v.sweep("Unprepare", trap, func(claim *resourceapi.ResourceClaim, point int) bool {
					v.requirePrepares(claim)
					return v.crash(trap, point, func() error { return v.plugin.Unprepare(t.Context(), claim) })
				})
			}
		})
	}
}

type crashCase struct {
	hardware, driver, rules string
	// devices make up the claim, and profiles, sorted, are its partitions.
	devices, profiles []string
}

// A trap holds Kerf at one point of a call.
type trap interface {
	fmt.Stringer
	set(point int)
	sprung() bool
	clear()
	// wasLast reports whether a point ends the sweep.
	wasLast(point int, sprung bool) bool
}

// hardwareTrap has a point after the first and the last call of each function on each chip. No
// claim changes a chip more than twice with one function, so the calls between those only read.
// Point 0 holds nothing, and traces the calls.
type hardwareTrap struct {
	*victim
	points []sim.Fault
}

func (*hardwareTrap) String() string { return "hardware calls" }

func (h *hardwareTrap) set(point int) {
	if point == 0 {
		h.points = nil
		require.NoError(h.t, h.Node().Trace(true))
		return
	}
	require.NoError(h.t, h.Node().Inject(h.points[point-1]))
}

func (h *hardwareTrap) wasLast(point int, _ bool) bool { return point == len(h.points) }

func (h *hardwareTrap) sprung() bool {
	fired, err := h.Node().Fired()
	require.NoError(h.t, err)
	return fired > 0
}

func (h *hardwareTrap) clear() {
	require.NoError(h.t, h.Node().ClearFaults())
	if h.points != nil {
		return
	}
	require.NoError(h.t, h.Node().Trace(false))
	calls, err := h.Node().Calls()
	require.NoError(h.t, err)
	earlier := map[sim.Call]int{}
	for i, call := range calls {
		if earlier[call] == 0 || !slices.Contains(calls[i+1:], call) {
			h.points = append(h.points, sim.Fault{Chip: call.Chip, Call: call.Name, Skip: earlier[call], Effect: sim.HangAfter, Times: 1})
		}
		earlier[call]++
	}
}

type writeTrap struct{ *victim }

func (writeTrap) String() string  { return "steps of durable writes" }
func (w writeTrap) set(point int) { w.wire.left.Store(int64(point) + 1) }
func (w writeTrap) sprung() bool  { return w.wire.tripped.Load() }
func (w writeTrap) clear()        { w.wire.left.Store(0) }

func (writeTrap) wasLast(_ int, sprung bool) bool { return !sprung }

// A victim is a Kerf with a real API server, whose kubelet is the test.
type victim struct {
	*cluster
	crashCase
	dir    string
	config string
	cmd    *exec.Cmd
	wire   *tripwire
	plugin *harness.Plugin
}

func newVictim(t *testing.T, test crashCase) *victim {
	// The test's own directory has too long a name for sockets.
	dir, err := os.MkdirTemp("", "kerf-")
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "plugins_registry"), 0o700))
	v := &victim{cluster: startCluster(t, lab.Options{Hardware: test.hardware, ControlPlaneOnly: true}), crashCase: test, dir: dir}
	v.config = configWithRules(t, test.rules)
	t.Cleanup(func() {
		v.kill()
		if t.Failed() {
			t.Logf("the end of Kerf's log:\n%s", v.LogTail(lab.Driver, 40))
		}
		require.NoError(t, os.RemoveAll(dir))
	})
	v.start()
	return v
}

func (v *victim) cdiDir() string { return filepath.Join(v.dir, "cdi") }

func (v *victim) start() {
	log, err := os.OpenFile(v.LogPath(lab.Driver), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(v.t, err)
	defer log.Close()
	// With no sweep but the first and no reading of the load, every hardware call is one of the claim's.
	v.cmd = exec.Command(bin("kerf"), "run", "-v=2", "--sync-interval=1h", "--load-interval=0", "--node-name", lab.NodeName,
		"--kubeconfig", v.Kubeconfig(), "--kubelet-dir", v.dir, "--cdi-dir", v.cdiDir(), "--config", v.config)
	v.cmd.Env, v.cmd.Stderr = v.Node().Env(), log
	require.NoError(v.t, v.InNetwork(func() (err error) {
		if v.wire, err = layTripwire(); err != nil {
			return err
		}
		return v.cmd.Start()
	}))
	go v.wire.watch(v.cmd.Process.Pid)
	v.plugin, err = harness.Connect(v.t.Context(), v.cmd, filepath.Join(v.dir, "plugins_registry"), v.driver)
	require.NoError(v.t, err)
}

// kill takes the workers along, as the end of a container does.
func (v *victim) kill() {
	pid := v.cmd.Process.Pid
	require.NoError(v.t, syscall.Kill(pid, syscall.SIGSTOP))
	for _, worker := range harness.ProcessTree(pid)[1:] {
		require.NoError(v.t, syscall.Kill(worker, syscall.SIGKILL))
	}
	require.NoError(v.t, v.cmd.Process.Kill())
	require.EqualError(v.t, v.cmd.Wait(), "signal: killed")
	require.NoError(v.t, v.plugin.Close())
}

// sweep tries each point of a trap. After each, a release must leave nothing.
func (v *victim) sweep(call string, trap trap, try func(claim *resourceapi.ResourceClaim, point int) (killed bool)) {
	for point, kills := 0, 0; ; point++ {
		// So that switching the MIG mode is part of every Prepare.
		require.NoError(v.t, v.Node().Reset(v.Node().Chips()[0]))
		claim, err := harness.Allocate(v.t.Context(), v.Client(), v.driver, v.crashCase.devices...)
		require.NoError(v.t, err)
		killed := try(claim, point)
		where := fmt.Sprintf("after %d %s of %s", point, trap, call)
		require.NoError(v.t, v.plugin.Unprepare(v.t.Context(), claim), where)
		require.Empty(v.t, v.partitions(), where)
		require.Empty(v.t, rig.Records(v.t, filepath.Join(v.dir, "plugins", v.driver, "journal")), where)
		files, err := durable.Names(v.cdiDir())
		require.NoError(v.t, err)
		require.Empty(v.t, files, where)
		if killed {
			kills++
		}
		if trap.wasLast(point, killed) {
			// The devices go in parallel, so the last of some reads may not come again.
			require.Greater(v.t, kills, max(2*len(v.crashCase.devices), point/2), "the trap misses most %s", trap)
			v.t.Logf("%s recovers at each of %d %s", call, kills, trap)
			return
		}
	}
}

// crash kills and restarts Kerf at a point of a call, if the call gets there.
func (v *victim) crash(trap trap, point int, call func() error) (killed bool) {
	trap.set(point)
	done := make(chan error, 1)
	go func() { done <- call() }()
	for !trap.sprung() {
		select {
		case err := <-done:
			require.NoError(v.t, err)
			if !trap.sprung() {
				trap.clear()
				return false
			}
		case <-time.After(time.Millisecond):
		}
	}
	v.kill()
	trap.clear()
	v.start()
	return true
}

// requirePrepares asserts that each partition exists once, whole, and that
// one of the claim's CDI ids leads to it.
func (v *victim) requirePrepares(claim *resourceapi.ResourceClaim) {
	ids, err := v.plugin.Prepare(v.t.Context(), claim)
	require.NoError(v.t, err)
	require.Len(v.t, ids, len(v.crashCase.devices))
	cache, err := cdi.NewCache(cdi.WithSpecDirs(v.cdiDir()), cdi.WithAutoRefresh(false))
	require.NoError(v.t, err)
	var given [][]string
	for _, id := range ids {
		d := cache.GetDevice(id)
		require.NotNil(v.t, d, id)
		var nodes []string
		for _, node := range d.ContainerEdits.DeviceNodes {
			nodes = append(nodes, node.Path)
		}
		given = append(given, slices.Sorted(slices.Values(nodes)))
	}
	var profiles []string
	for _, p := range v.partitions() {
		require.Positive(v.t, p.ComputeUnits, "%+v is half made", p)
		require.Contains(v.t, given, slices.Sorted(slices.Values(p.DeviceNodes)))
		profiles = append(profiles, p.Profile)
	}
	require.Equal(v.t, v.profiles, slices.Sorted(slices.Values(profiles)))
}
