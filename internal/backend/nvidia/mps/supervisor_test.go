package mps

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// control stands in for nvidia-cuda-mps-control. It lists what it is told in the file "calls" beside it.
const control = `#!/bin/sh
calls=${0%/*}/calls pid=$CUDA_MPS_PIPE_DIRECTORY/pid
if [ "$1" = -f ]; then
	[ "$CUDA_VISIBLE_DEVICES" != GPU-gone ] || { echo "no CUDA-capable device"; exit 3; }
	echo "$* on $CUDA_VISIBLE_DEVICES" >>"$calls"
	echo $$ >"$pid"
	exec /bin/sleep 600
fi
read -r command
[ -s "$pid" ] && read -r daemon <"$pid" || exit 1
case $command in
	get_*) ;;
	quit) echo quit >>"$calls"; kill "$daemon" ;;
	*) echo "$command" >>"$calls" ;;
esac
`

// plainMounter needs no root.
type plainMounter struct{}

func (plainMounter) mount(home) error                        { return nil }
func (plainMounter) unmount(h home) error                    { return os.RemoveAll(string(h)) }
func (plainMounter) enter(h home, f func(paths) error) error { return f(h.paths()) }

type node struct {
	Dir
	t *testing.T
	// driver is the directory of the driver's programs and libraries.
	driver string
}

func newNode(t *testing.T) *node {
	// The socket's path must be short, which that of t.TempDir need not be.
	pluginDir, err := os.MkdirTemp("", "mps")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(pluginDir) })
	n := &node{Dir: DirIn(pluginDir), t: t, driver: t.TempDir()}
	for name, content := range map[string]string{"control": control, "libcuda.so.1": "", "libc.so.6": ""} {
		require.NoError(t, os.WriteFile(filepath.Join(n.driver, name), []byte(content), 0o755))
	}
	return n
}

func (n *node) supervise() (stop func()) {
	s := NewSupervisor(n.Dir)
	s.mounter, s.interval = plainMounter{}, 10*time.Millisecond
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.Run(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	n.t.Cleanup(stop)
	n.eventually(func() bool { return n.Ping(ctx) == nil })
	return stop
}

func (n *node) eventually(condition func() bool) {
	n.t.Helper()
	require.Eventually(n.t, condition, time.Minute, 5*time.Millisecond)
}

// ask writes a card's request for the daemon "d". Each card has one device, which has the card's name.
func (n *node) ask(card, uuid string, daemon Daemon) {
	daemon.Program, daemon.LibraryDir = filepath.Join(n.driver, "control"), n.driver
	require.NoError(n.t, n.Write(card, Requests{"d": {Daemon: daemon, UUIDs: map[string]string{card: uuid}}}))
}

func (n *node) calls() []string {
	text, _ := os.ReadFile(filepath.Join(n.driver, "calls"))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (n *node) pid() int {
	text, err := os.ReadFile(filepath.Join(n.PipeDir("d"), "pid"))
	require.NoError(n.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(n.t, err)
	return pid
}

func TestDaemonRunsWhileAllItsCardsAskForIt(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	n.supervise()
	daemon := Daemon{Devices: []string{"a", "b"}, Settings: Settings{MultiUser: true, ThreadPercentage: 30}}

	n.ask("b", "GPU-1", daemon)
	require.Equal(t, &IncompleteError{Missing: []string{"a"}}, n.AwaitRunning(ctx, "d"))
	require.Empty(t, n.calls())

	n.ask("a", "GPU-2", daemon)
	require.NoError(t, n.AwaitRunning(ctx, "d"))
	require.NoError(t, n.AwaitRunning(ctx, "d"))
	require.Equal(t, []string{"-f -M on GPU-2,GPU-1", "set_default_active_thread_percentage 30"}, n.calls())
	require.FileExists(t, filepath.Join(n.home("d").paths().libraries, "libcuda.so.1"))
	require.NoFileExists(t, filepath.Join(n.home("d").paths().libraries, "libc.so.6"))

	pid := n.pid()
	require.NoError(t, n.Write("a", nil))
	require.NoError(t, n.AwaitEnded(ctx, "d"))
	require.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
	require.Equal(t, "quit", n.calls()[2])
	require.DirExists(t, n.PipeDir("d"), "a card still asks for the daemon")

	require.NoError(t, n.Write("b", nil))
	require.NoError(t, n.AwaitEnded(ctx, "d"))
	require.NoDirExists(t, string(n.home("d")))
}

func TestRestartsKeepTheDirectoryThatClientsHaveMounted(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	stop := n.supervise()
	n.ask("a", "MIG-1", Daemon{Devices: []string{"a"}})
	require.NoError(t, n.AwaitRunning(ctx, "d"))
	mounted, err := os.OpenRoot(n.PipeDir("d"))
	require.NoError(t, err)
	defer mounted.Close()
	require.NoError(t, mounted.Symlink("/etc/passwd", "planted"))

	require.NoError(t, syscall.Kill(n.pid(), syscall.SIGKILL))
	n.eventually(func() bool { return len(n.calls()) == 2 })
	require.NoError(t, n.AwaitRunning(ctx, "d"))

	// The partition has been created again.
	n.ask("a", "MIG-2", Daemon{Devices: []string{"a"}})
	require.NoError(t, n.AwaitRunning(ctx, "d"))

	stop()
	require.ErrorIs(t, n.AwaitRunning(ctx, "d"), ErrNoSupervisor)
	require.NoError(t, n.AwaitEnded(ctx, "d"))
	n.supervise()
	require.NoError(t, n.AwaitRunning(ctx, "d"))

	require.Equal(t, []string{"-f on MIG-1", "-f on MIG-1", "quit", "-f on MIG-2", "quit", "-f on MIG-2"}, n.calls())
	_, err = mounted.Stat("pid")
	require.NoError(t, err)
	require.NoFileExists(t, filepath.Join(n.PipeDir("d"), "planted"))
}

// A client that runs `rm -rf /tmp/*` as root does this to its neighbours.
func TestDaemonWithoutItsFilesIsUnreachable(t *testing.T) {
	n := newNode(t)
	n.supervise()
	n.ask("a", "GPU-1", Daemon{Devices: []string{"a"}})
	require.NoError(t, n.AwaitReachable(t.Context(), "d"))
	pid := n.pid()

	require.NoError(t, emptyDir(n.PipeDir("d")))
	require.NoError(t, n.AwaitRunning(t.Context(), "d"))
	require.ErrorContains(t, n.AwaitReachable(t.Context(), "d"), "does not answer")
	require.NoError(t, syscall.Kill(pid, 0), "the daemon's clients may be at work")
}

func TestRequestWithoutUUIDsEndsItsDaemon(t *testing.T) {
	n := newNode(t)
	n.supervise()
	daemon := Daemon{Devices: []string{"a"}}
	n.ask("a", "GPU-1", daemon)
	require.NoError(t, n.AwaitRunning(t.Context(), "d"))
	pid := n.pid()
	require.NoError(t, n.Write("a", Requests{"d": {Daemon: daemon}}))
	n.eventually(func() bool { return syscall.Kill(pid, 0) != nil })
}

func TestFailedStartGivesItsCause(t *testing.T) {
	n := newNode(t)
	n.supervise()
	require.ErrorContains(t, n.AwaitRunning(t.Context(), "d"), "has not been asked for")
	require.ErrorContains(t, n.AwaitRunning(t.Context(), ".."), "cannot be the id")
	n.ask("a", "GPU-gone", Daemon{Devices: []string{"a"}})
	require.ErrorContains(t, n.AwaitRunning(t.Context(), "d"), `exit status 3, and its last output was "no CUDA-capable device"`)
}

func TestUnreadableRequestEndsNoDaemon(t *testing.T) {
	n := newNode(t)
	n.supervise()
	n.ask("a", "GPU-1", Daemon{Devices: []string{"a"}})
	require.NoError(t, n.AwaitRunning(t.Context(), "d"))
	require.NoError(t, os.WriteFile(n.cardFile("a"), []byte("{"), 0o644))
	require.ErrorContains(t, n.AwaitEnded(t.Context(), "d"), "a.json")
	require.NoError(t, syscall.Kill(n.pid(), 0))
}

func TestSupervisorCreatesNothingWithoutAPluginDirectory(t *testing.T) {
	pluginDir := filepath.Join(t.TempDir(), "gpu.nvidia.com")
	s := NewSupervisor(DirIn(pluginDir))
	require.NoError(t, s.listen(t.Context()))
	require.NoError(t, s.syncAll(t.Context()))
	require.NoDirExists(t, pluginDir)
}

func TestMemoryLimitsFollowTheOrderOfUUIDs(t *testing.T) {
	commands := func(perDevice map[string]int64) ([]string, error) {
		daemon := Daemon{Devices: []string{"a", "b", "c"}, OrderByUUID: true, Settings: Settings{MemoryMiB: 100, DeviceMemoryMiB: perDevice}}
		l, missing := combine([]Request{{Daemon: daemon, UUIDs: map[string]string{"a": "GPU-3", "b": "GPU-1", "c": "GPU-2"}}})
		require.Empty(t, missing)
		return l.commands()
	}
	got, err := commands(map[string]int64{"0": 200, "GPU-3": 300})
	require.NoError(t, err)
	const set = "set_default_device_pinned_mem_limit "
	require.Equal(t, []string{set + "0 200M", set + "1 100M", set + "2 300M"}, got)
	for _, key := range []string{"3", "-1", "GPU-4", "0\nquit"} {
		_, err := commands(map[string]int64{key: 200})
		require.ErrorContains(t, err, "write an index below 3")
	}
}
