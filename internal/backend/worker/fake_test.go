package worker

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// The tests of the pool run on the fake clock of testing/synctest. Goroutines stand in for
// processes, and speak the real protocol over a pipe. process_test.go has real processes.

const callTimeout = 20 * time.Second

// fault is what goes wrong with a call.
type fault int

const (
	hangs fault = iota + 1
	crashes
	findsNoDriver
)

// fixture is a pool whose workers are goroutines. It names a call by its method
// and card, as in "Observe a".
type fixture struct {
	*Pool
	t *testing.T

	stateMu sync.Mutex
	faults  map[string]fault
	listing device.Listing
	// unkillable makes the workers act as if stuck in the kernel.
	unkillable bool
	workers    []*fakeWorker
	// calls has the number of the worker for each time that a call was made.
	calls map[string][]int
}

// run runs a test on the fake clock.
func run(t *testing.T, test func(*testing.T, *fixture)) {
	host := newHost(t)
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, host)) })
}

func newHost(t *testing.T) device.Host {
	host := device.Host{Root: t.TempDir(), Proc: t.TempDir(), PluginDir: t.TempDir()}
	require.NoError(t, os.MkdirAll(filepath.Join(host.Proc, "sys/kernel/random"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(host.Proc, "sys/kernel/random/boot_id"), []byte("first"), 0o644))
	return host
}

func newFixture(t *testing.T, host device.Host) *fixture {
	vendor := device.Vendor{
		Name:            "fake",
		ThreadSafe:      true,
		SlowStartRemedy: "run the fake daemon",
		Library:         func(host device.Host) string { return filepath.Join(host.Root, "library") },
		ApplyEvent: func(health *device.Health, _ device.Address, event device.Event, _ v1alpha1.Config) {
			health.Alarms = append(health.Alarms, device.Fault{Code: fmt.Sprint(event.Code)})
		},
	}
	f := &fixture{
		Pool: NewPool(Options{Vendor: vendor, Host: host, Timeout: callTimeout}), t: t,
		faults: map[string]fault{}, calls: map[string][]int{}, listing: device.Listing{Cards: []device.Address{card("a")}},
	}
	f.startProcess = f.startWorker
	t.Cleanup(func() {
		f.Close()
		f.exitAll()
		time.Sleep(time.Hour) // lets every timer run out
	})
	return f
}

func (f *fixture) startWorker(options Options, report func(device.Event)) (*process, error) {
	ours, theirs := net.Pipe()
	p := &process{
		client: newClient(ours, report), changeLocks: openChangeLocks(options.Host), startTime: time.Now(),
		started: make(chan struct{}), exited: make(chan struct{}),
	}
	w := &fakeWorker{fixture: f, exited: p.exited, watches: map[string]func(device.Event){}}
	w.exit = sync.OnceFunc(func() {
		_ = theirs.Close()
		go func() {
			<-p.client.drained
			p.changeLocks.close()
			close(p.exited)
		}()
	})
	p.kill = func() error {
		f.stateMu.Lock()
		defer f.stateMu.Unlock()
		if !f.unkillable {
			w.exit()
		}
		return nil
	}
	f.update(func() {
		w.number = len(f.workers)
		f.workers = append(f.workers, w)
	})
	options.Vendor.Open = func(device.Host) (device.Backend, error) { return w, w.enter("Open") }
	serveConn(theirs, newHandler(options.Vendor, options.Host))
	return p, nil
}

func (f *fixture) update(change func()) {
	f.stateMu.Lock()
	defer f.stateMu.Unlock()
	change()
}

// inject makes a call go wrong until repair is called.
func (f *fixture) inject(call string, what fault) (repair func()) {
	f.update(func() { f.faults[call] = what })
	return func() { f.update(func() { delete(f.faults, call) }) }
}

// callers returns the worker of each time that a call was made, once all is quiet.
func (f *fixture) callers(call string) (numbers []int) {
	synctest.Wait()
	f.update(func() { numbers = slices.Clone(f.calls[call]) })
	return numbers
}

// living returns the workers that have not exited, once all is quiet.
func (f *fixture) living() (workers []*fakeWorker) {
	synctest.Wait()
	f.update(func() { workers = slices.Clone(f.workers) })
	return slices.DeleteFunc(workers, func(w *fakeWorker) bool { return isClosed(w.exited) })
}

func (f *fixture) exitAll() {
	for _, w := range f.living() {
		w.exit()
	}
	synctest.Wait()
}

// raise sends an event to the workers that watch the card at this moment.
func (f *fixture) raise(id string, code uint64) {
	for _, w := range f.living() {
		var report func(device.Event)
		f.update(func() { report = w.watches[id] })
		if report != nil {
			report(device.Event{Card: id, Code: code})
		}
	}
}

func (f *fixture) alarms(id string) (codes []string) {
	health, err := f.Check(f.t.Context(), card(id), v1alpha1.Config{})
	require.NoError(f.t, err)
	for _, alarm := range health.Alarms {
		codes = append(codes, alarm.Code)
	}
	return codes
}

func (f *fixture) observe(ctx context.Context, id string) error {
	_, err := f.Observe(ctx, card(id))
	return err
}

// fakeWorker is the backend in one worker. Only the methods that the tests call are there.
type fakeWorker struct {
	device.Partitioner
	fixture *fixture
	number  int
	exit    func()
	exited  <-chan struct{}
	watches map[string]func(device.Event)
}

func (w *fakeWorker) enter(call string) error {
	f := w.fixture
	f.update(func() { f.calls[call] = append(f.calls[call], w.number) })
	for !isClosed(w.exited) {
		var what fault
		f.update(func() { what = f.faults[call] })
		switch what {
		case hangs:
			time.Sleep(time.Second)
		case crashes:
			w.exit()
			<-w.exited
		case findsNoDriver:
			return device.Unloaded.Errorf("the fake driver is not loaded")
		default:
			return nil
		}
	}
	return nil
}

func (w *fakeWorker) List(context.Context) (listing device.Listing, err error) {
	w.fixture.update(func() { listing = w.fixture.listing })
	return listing, w.enter("List")
}

func (w *fakeWorker) Observe(_ context.Context, card device.Address) (device.Observation, error) {
	return device.Observation{}, w.enter("Observe " + card.ID)
}

func (w *fakeWorker) Check(_ context.Context, card device.Address, _ v1alpha1.Config) (device.Health, error) {
	return device.Health{}, w.enter("Check " + card.ID)
}

func (w *fakeWorker) Create(_ context.Context, p device.Partition) error {
	return w.enter("Create " + p.Card.ID)
}

func (w *fakeWorker) Edits(context.Context, device.Partition) (device.Edits, error) {
	return device.Edits{}, nil
}

func (w *fakeWorker) Watch(card device.Address, report func(device.Event)) error {
	w.fixture.update(func() { w.watches[card.ID] = report })
	return nil
}

func card(id string) device.Address { return device.Address{ID: id, Name: "card-" + id} }

// gaveUp returns the context of a caller that waits for nothing.
func gaveUp() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
