package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

const (
	patience = 20 * time.Second
	tick     = 5 * time.Millisecond
)

// TestMain makes the test binary double as a worker of the fake vendor.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "worker" {
		if err := Serve([]device.Vendor{fakeVendor}, os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		return
	}
	m.Run()
}

var fakeVendor = device.Vendor{
	Name:            "fake",
	ThreadSafe:      true,
	SlowStartRemedy: "run the fake daemon",
	Library:         func(host device.Host) string { return filepath.Join(host.Root, "library") },
	Open: func(host device.Host) (device.Backend, error) {
		f := fake{dir: host.Root}
		return f, f.enter("Open")
	},
}

// fake is a backend that files in a directory control. A call such as "Observe a"
// hangs, crashes or fails while there is a file "hang Observe a", and so on. Each
// call adds its process's id to the file "log Observe a".
type fake struct {
	device.Partitioner
	dir string
}

func (f fake) has(name string) bool {
	_, err := os.Stat(filepath.Join(f.dir, name))
	return err == nil
}

func (f fake) enter(call string) error {
	log, err := os.OpenFile(filepath.Join(f.dir, "log "+call), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(log, os.Getpid())
	if err := errors.Join(err, log.Close()); err != nil {
		return err
	}
	for f.has("hang " + call) {
		time.Sleep(tick)
	}
	if f.has("crash " + call) {
		os.Exit(1)
	}
	if f.has("fail " + call) {
		return device.Unloaded.Errorf("the fake driver is not loaded")
	}
	return nil
}

func (f fake) List(context.Context) (device.Listing, error) {
	listing := device.Listing{Cards: []device.Address{card("a")}}
	if f.has("broken") {
		listing.Broken = []string{"b does not answer"}
	}
	return listing, f.enter("List")
}

func (f fake) Observe(_ context.Context, card device.Address) (device.Observation, error) {
	return device.Observation{}, f.enter("Observe " + card.ID)
}

func (f fake) Create(_ context.Context, p device.Partition) error {
	return f.enter("Create " + p.Card.ID)
}

func card(id string) device.Address { return device.Address{ID: id, Name: "card-" + id} }

// fixture is a pool of fake workers.
type fixture struct {
	*Pool
	t *testing.T
}

func newFixture(t *testing.T, timeout time.Duration) fixture {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	host := device.Host{Root: t.TempDir(), Proc: t.TempDir(), PluginDir: t.TempDir()}
	require.NoError(t, os.MkdirAll(filepath.Join(host.Proc, "sys/kernel/random"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(host.Proc, "sys/kernel/random/boot_id"), []byte("first"), 0o644))
	pool := NewPool(Options{Vendor: fakeVendor, Host: host, Command: []string{self, "worker"}, Timeout: timeout})
	t.Cleanup(pool.Close)
	return fixture{pool, t}
}

// set makes a control file, and returns what removes it.
func (f fixture) set(name string) (unset func()) {
	path := filepath.Join(f.options.Host.Root, name)
	require.NoError(f.t, os.WriteFile(path, nil, 0o600))
	return func() { require.NoError(f.t, os.Remove(path)) }
}

// callers returns the process of each time that a call was made.
func (f fixture) callers(call string) (pids []int) {
	log, _ := os.ReadFile(filepath.Join(f.options.Host.Root, "log "+call)) // absent before the first call
	for field := range strings.FieldsSeq(string(log)) {
		pid, err := strconv.Atoi(field)
		require.NoError(f.t, err)
		pids = append(pids, pid)
	}
	return pids
}

func (f fixture) awaitCall(call string) {
	require.Eventually(f.t, func() bool { return len(f.callers(call)) > 0 }, patience, tick)
}

func (f fixture) observe(ctx context.Context, id string) error {
	_, err := f.Observe(ctx, card(id))
	return err
}

// surviveKills makes the workers act as if stuck in the kernel, and returns
// what lets them go.
func (f fixture) surviveKills() (letGo func()) {
	stuck, release := context.WithCancel(f.t.Context())
	f.kill = func(process *os.Process) error {
		context.AfterFunc(stuck, func() { _ = process.Kill() }) // the process may have exited
		return nil
	}
	return release
}

// gaveUp returns the context of a caller that waits for nothing.
func gaveUp() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
