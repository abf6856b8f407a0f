package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

// labCLI runs kerf-lab as a user would, on a directory with an awkward name.
type labCLI struct {
	t   *testing.T
	dir string
}

func newLabCLI(t *testing.T) labCLI {
	t.Helper()
	cli := labCLI{t, filepath.Join(t.TempDir(), `the "lab's" dir`)}
	t.Cleanup(func() {
		// The test's own context has ended by now.
		if err := lab.Down(context.Background(), cli.dir); !errors.Is(err, lab.ErrNotUp) {
			require.NoError(t, err)
		}
	})
	return cli
}

func (c labCLI) run(args ...string) result {
	c.t.Helper()
	return c.pipe("", args...)
}

func (c labCLI) pipe(stdin string, args ...string) result {
	c.t.Helper()
	cmd := command(c.t, bin("kerf-lab"), append([]string{"--dir", c.dir}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	return run(c.t, cmd)
}

// A footprint is what a running lab holds on the host.
type footprint struct {
	Init    struct{ PID int }
	Cgroups []struct{ Dir string }
}

func (c labCLI) footprint() footprint {
	c.t.Helper()
	data, err := os.ReadFile(filepath.Join(c.dir, "lab.json"))
	require.NoError(c.t, err)
	var f footprint
	require.NoError(c.t, json.Unmarshal(data, &f))
	require.NotEmpty(c.t, f.Cgroups)
	for _, cgroup := range f.Cgroups {
		require.DirExists(c.t, cgroup.Dir)
	}
	return f
}

// requireGone relies on the kernel, which removes no cgroup that holds a process.
func (f footprint) requireGone(t *testing.T) {
	t.Helper()
	for _, cgroup := range f.Cgroups {
		require.NoDirExists(t, cgroup.Dir)
	}
}

// A hostState is what Kubernetes changes on a machine that it is given.
type hostState struct {
	settings   map[string]string
	paths      []string
	interfaces []net.Interface
}

func readHostState(t *testing.T) hostState {
	t.Helper()
	state := hostState{settings: map[string]string{}}
	for _, file := range []string{
		"self/mountinfo", "sys/kernel/hostname", "sys/net/ipv4/ip_forward",
		"sys/vm/overcommit_memory", "sys/vm/panic_on_oom", "sys/kernel/panic", "sys/kernel/panic_on_oops",
		"sys/kernel/keys/root_maxkeys", "sys/kernel/keys/root_maxbytes",
	} {
		value, err := os.ReadFile("/proc/" + file)
		require.NoError(t, err)
		state.settings[file] = string(value)
	}
	for _, dir := range []string{"", "/etc", "/opt", "/run", "/usr/libexec", "/var/lib", "/var/log", "/sys/fs/cgroup", "/sys/fs/cgroup/*"} {
		paths, err := filepath.Glob(dir + "/*")
		require.NoError(t, err)
		// A lab's own cgroups are followed by footprint.
		state.paths = append(state.paths, slices.DeleteFunc(paths, func(path string) bool { return strings.Contains(path, "/kerf-lab-") })...)
	}
	var err error
	state.interfaces, err = net.Interfaces()
	require.NoError(t, err)
	return state
}

// Not parallel, so it runs before any other lab could have changed the host.
func TestLabLeavesTheHostAsItWas(t *testing.T) {
	before := readHostState(t)
	cli := newLabCLI(t)
	cli.run("up", "--hardware", "h100-80").requireSuccess(t)
	cli.run("up").requireFailure(t, "already up")
	require.JSONEq(t, "[]", cli.run("partitions", "-o", "json").requireSuccess(t))

	manifest, err := os.ReadFile(filepath.Join(checkout, "demo", "by-profile.yaml"))
	require.NoError(t, err)
	cli.pipe(string(manifest), "kubectl", "apply", "-f", "-").requireSuccess(t)
	cli.run("kubectl", "wait", "--for=condition=Ready", "--timeout="+patience.String(), "pod/by-profile").requireSuccess(t)
	cli.run("kubectl", "get", "pod", "nobody").requireFailure(t, "NotFound")
	var partitions []sim.Partition
	require.NoError(t, json.Unmarshal([]byte(cli.run("partitions", "-o", "json").requireSuccess(t)), &partitions))
	require.Len(t, partitions, 1)
	require.Equal(t, "gpu-0 3g.40gb", partitions[0].Chip+" "+partitions[0].Profile)
	require.Equal(t, before, readHostState(t), "while the lab is up")

	running := cli.footprint()
	cli.run("down").requireSuccess(t)
	running.requireGone(t)
	require.NoDirExists(t, cli.dir)
	require.Equal(t, before, readHostState(t))

	again := cli.run("down")
	again.requireSuccess(t)
	require.Contains(t, again.stderr, "no lab is up")
	cli.run("kubectl", "get", "pods").requireFailure(t, "no lab is up")
}

func TestKilledLabIsClearedAway(t *testing.T) {
	t.Parallel()
	cli := newLabCLI(t)
	kill := func() footprint {
		f := cli.footprint()
		require.NoError(t, syscall.Kill(f.Init.PID, syscall.SIGKILL))
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			_, err := lab.Open(cli.dir)
			require.ErrorIs(t, err, lab.ErrNotUp)
		}, patience, 100*time.Millisecond)
		return f
	}

	cli.run("up", "--hardware", "none").requireSuccess(t)
	first := kill()
	cli.run("partitions").requireFailure(t, "was killed")

	cli.run("up", "--hardware", "l4").requireSuccess(t)
	first.requireGone(t)
	second := kill()
	cli.run("down").requireSuccess(t)
	second.requireGone(t)
	require.NoDirExists(t, cli.dir)
}

func TestLabKillsKerfAndReboots(t *testing.T) {
	t.Parallel()
	cli := newLabCLI(t)
	cli.run("driver", "kill").requireFailure(t, "no lab is up")
	cli.run("up", "--hardware", "910b3").requireSuccess(t)
	cli.run("driver", "start").requireFailure(t, "already running")
	cli.run("driver", "kill").requireSuccess(t)
	cli.run("driver", "kill").requireFailure(t, "not running")
	cli.run("driver", "start").requireSuccess(t)

	l, err := lab.Open(cli.dir)
	require.NoError(t, err)
	c := &cluster{l, t}
	_, err = l.Node().Carve("npu-0", "vir05_1c_16g", -1)
	require.NoError(t, err)
	stale := l.Path(lab.CDIDir + "/stale.txt")
	require.NoError(t, os.WriteFile(stale, nil, 0o644))

	requireMPSRestarts := func(want string) {
		c.eventually(func(t *assert.CollectT) {
			require.Equal(t, want, c.kubectl("get", "pods", "-n", lab.Namespace, "-l", "app.kubernetes.io/name="+lab.MPSName,
				"-o", "jsonpath={.items[*].status.containerStatuses[*].restartCount}"))
		})
	}
	requireMPSRestarts("0")

	cli.run("reboot").requireSuccess(t)
	requireMPSRestarts("1")
	require.NoFileExists(t, stale)
	require.Len(t, c.partitions(), 1, "the host replays its vNPU")
	require.NotEmpty(t, c.slices())
	c.waitForWarning("Node", lab.NodeName, "Rebooted")
	kubeletLog, err := l.Log(lab.Kubelet)
	require.NoError(t, err)
	require.NotContains(t, kubeletLog, "Failed to create existing container", "the last boot's cgroups have gone")

	cli.run("reboot", "--no-replay", "--no-driver").requireSuccess(t)
	require.Empty(t, c.partitions())
	require.Empty(t, c.slices())
	cli.run("driver", "kill").requireFailure(t, "not running")
}

func TestUpWaitsUntilEveryChipIsChecked(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "h100-80", NoDriver: true})
	// Discovery does not make this call, and the first check does.
	require.NoError(t, c.Node().Inject(sim.Fault{Call: "nvmlDeviceRegisterEvents", Effect: sim.Hang}))
	started := make(chan error, 1)
	go func() { started <- c.Start(t.Context(), lab.Driver) }()
	c.eventually(func(t *assert.CollectT) { require.Equal(t, []string{"gpu-0 unchecked"}, c.chipsWithTaints(t)) })
	// Start lists the slices each time that it looks whether Kerf is ready.
	isListing := regexp.MustCompile(`^apiserver_request_total\{.*resource="resourceslices".*verb="LIST"`).MatchString
	listings := c.sumAPIServerMetrics(t, isListing)
	c.eventually(func(t *assert.CollectT) { require.Greater(t, c.sumAPIServerMetrics(t, isListing), listings+3) })
	require.Empty(t, started)

	require.NoError(t, c.Node().ClearFaults())
	require.NoError(t, <-started)
	require.Empty(t, c.chipsWithTaints(t))
}

func TestLabThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	cli := newLabCLI(t)
	cli.run("up", "--hardware", "h101").requireFailure(t, "h101")
	require.NoDirExists(t, cli.dir)

	// Only the API server's log has this word.
	cli.run("up", "--feature-gates", "NoSuchGate=true").requireFailure(t, "unrecognized feature gate: NoSuchGate")
	require.NoDirExists(t, cli.dir)

	precious := filepath.Join(cli.dir, "logs")
	require.NoError(t, os.MkdirAll(precious, 0o755))
	cli.run("up").requireFailure(t, "choose an empty directory")
	cli.run("down").requireSuccess(t)
	require.DirExists(t, precious)
}

func TestLabExec(t *testing.T) {
	t.Parallel()
	cli := newLabCLI(t)
	got := cli.pipe("hello", "exec", "--hardware", "l4", "--", "sh", "-c", `cat; printf %s "$KERF_NVIDIA_DRIVER_ROOT" >&2; exit 7`)
	require.Equal(t, 7, got.code)
	require.Equal(t, "hello", got.stdout)
	require.NotEmpty(t, got.stderr)
	require.NoDirExists(t, got.stderr, "the node is thrown away")

	require.Equal(t, 128+int(syscall.SIGTERM), cli.run("exec", "--", "sh", "-c", "kill $$").code)
	cli.run("exec", "--", "no-such-program").requireFailure(t, "no-such-program")
}

func TestLabWithoutRoot(t *testing.T) {
	t.Parallel()
	// The checkout may be closed to other users.
	public, err := os.MkdirTemp("", "kerf-bin-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(public)) })
	require.NoError(t, os.CopyFS(public, os.DirFS(bin(""))))
	require.NoError(t, os.Chmod(public, 0o755))
	asNobody := func(args ...string) result {
		const nobody = 65534
		cmd := command(t, filepath.Join(public, "kerf-lab"), args...)
		cmd.Dir = public
		cmd.Env = append(os.Environ(), "KERF_LAB_DIR="+filepath.Join(public, "cluster"))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return run(t, cmd)
	}

	for _, subcommand := range []string{"up", "down", "kubectl", "partitions"} {
		asNobody(subcommand).requireFailure(t, "needs root")
	}
	require.Contains(t, asNobody("exec", "--hardware", "l4", "--", "./kerf", "inspect").requireSuccess(t), "NVIDIA L4")
}

func TestComponentsRestartSingly(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "h100-80"})
	c.start("before", migRequest("1g.10gb"))
	container := c.pod("before").Status.ContainerStatuses[0].ContainerID

	require.ErrorContains(t, c.Start(t.Context(), lab.Kubelet), "already running")
	for _, component := range []lab.Component{lab.Etcd, lab.APIServer, lab.Containerd, lab.Scheduler, lab.Kubelet, lab.Driver} {
		require.NoError(t, c.Stop(t.Context(), component, syscall.SIGKILL))
		require.ErrorContains(t, c.Running(t.Context(), component), "SIGKILL")
		require.NoError(t, c.Start(t.Context(), component))
	}

	c.requireSees(c.start("after", migRequest("1g.10gb")), c.allocated("after")...)
	require.Equal(t, container, c.pod("before").Status.ContainerStatuses[0].ContainerID)
	c.stop("before", "after")
	c.requireNothingLeft()
}

func TestLabNetworkLeadsNowhere(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{ControlPlaneOnly: true})
	var routes bytes.Buffer
	cmd := command(t, "cat", "/proc/net/route")
	cmd.Stdout = &routes
	require.NoError(t, c.InNetwork(cmd.Run))
	require.NotRegexp(t, `(?m)^\S+\s+00000000\s`, routes.String(), "a default route")

	var names []string
	require.NoError(t, c.InNetwork(func() error {
		interfaces, err := net.Interfaces()
		for _, i := range interfaces {
			if i.Flags&net.FlagUp != 0 {
				names = append(names, i.Name)
			}
		}
		return err
	}))
	require.ElementsMatch(t, []string{"lo", "node0", "node1"}, names, "both ends of the only veth pair")
}
