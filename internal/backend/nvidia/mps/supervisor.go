package mps

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/util/durable"
	"github.com/kerf-dra/kerf/internal/util/lock"
)

// Supervisor runs the daemons that the cards ask for.
type Supervisor struct {
	dir     Dir
	mounter mounter
	// interval is how often the supervisor looks at the requests unasked, and so how soon it restarts a daemon.
	interval time.Duration
	listener net.Listener

	// locks has a lock for each daemon, so that one that is slow delays no other.
	locks     lock.Local
	mu        sync.Mutex
	processes map[string]*process
}

// NewSupervisor returns the supervisor for a directory.
func NewSupervisor(dir Dir) *Supervisor {
	return &Supervisor{dir: dir, mounter: tmpfsMounter{}, interval: time.Second, processes: map[string]*process{}}
}

// Run supervises until ctx ends, and then ends the daemons. On a node where Kerf
// serves no NVIDIA GPU, it idles and creates nothing.
func (s *Supervisor) Run(ctx context.Context) {
	var reported string
	for ctx.Err() == nil {
		if err := errors.Join(s.listen(ctx), s.syncAll(ctx)); fmt.Sprint(err) != reported {
			if reported = fmt.Sprint(err); err != nil {
				klog.FromContext(ctx).Error(err, "Cannot serve all requests for MPS daemons; trying again")
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(s.interval):
		}
	}
	var stopping sync.WaitGroup
	for _, id := range s.known() {
		stopping.Go(func() {
			unlock, _ := s.locks.Lock(context.Background(), id) // fails only if its context ends
			defer unlock()
			s.stop(ctx, id)
		})
	}
	stopping.Wait()
	// The socket goes last, since the driver takes its absence to mean that no daemon runs.
	if s.listener != nil {
		s.listener.Close()
	}
}

// listen opens the socket once the plugin directory exists, and again if the socket has been removed.
func (s *Supervisor) listen(ctx context.Context) error {
	if s.listener != nil {
		if _, err := os.Stat(s.dir.socket()); err == nil {
			return nil
		}
		s.listener.Close()
		s.listener = nil
	}
	switch err := os.Mkdir(string(s.dir), 0o750); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil && !errors.Is(err, fs.ErrExist):
		return err
	}
	if err := durable.Unlink(s.dir.socket()); err != nil {
		return err
	}
	listener, err := net.Listen("unix", s.dir.socket())
	if err != nil {
		return err
	}
	s.listener = listener
	go serve(listener, func(q question) answer { return s.respond(ctx, q) })
	return nil
}

func (s *Supervisor) respond(ctx context.Context, q question) answer {
	if q.Daemon == "" {
		return answer{}
	}
	a, err := s.sync(ctx, q.Daemon)
	if a.Running && q.Probe {
		err = s.probe(ctx, q.Daemon)
	}
	if err != nil {
		return answer{Error: err.Error()}
	}
	return a
}

// probe fails if a new client would not find a daemon. The daemon is not restarted, since its present clients may be at work.
func (s *Supervisor) probe(ctx context.Context, id string) error {
	p := s.process(id)
	if p == nil {
		return errors.New("the MPS daemon has just ended")
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := p.ping(ctx); err != nil {
		return fmt.Errorf("the MPS daemon for %v does not answer, perhaps because a client has emptied %s: %w; "+
			"delete the pods that use it, or this node's MPS pod", p.launch.Devices, PipeMount, err)
	}
	return nil
}

// known returns the daemons that are asked for, have a home or run.
func (s *Supervisor) known() []string {
	requests, _ := s.dir.readAll()           // sync reports this error,
	ids, _ := durable.Names(s.dir.daemons()) // and meets this one
	s.mu.Lock()
	defer s.mu.Unlock()
	ids = slices.AppendSeq(slices.AppendSeq(ids, maps.Keys(requests)), maps.Keys(s.processes))
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (s *Supervisor) syncAll(ctx context.Context) error {
	ids := s.known()
	errs := make([]error, len(ids))
	var syncing sync.WaitGroup
	for i, id := range ids {
		syncing.Go(func() { _, errs[i] = s.sync(ctx, id) })
	}
	syncing.Wait()
	return errors.Join(errs...)
}

// sync starts, restarts or ends one daemon, as the requests say.
func (s *Supervisor) sync(ctx context.Context, id string) (answer, error) {
	if !filepath.IsLocal(id) || filepath.Base(id) != id || id == "." {
		return answer{}, fmt.Errorf("%q cannot be the id of an MPS daemon", id)
	}
	unlock, err := s.locks.Lock(ctx, id)
	if err != nil {
		return answer{}, err
	}
	defer unlock()

	all, readErr := s.dir.readAll()
	var wanted launch
	var missing []string
	if len(all[id]) > 0 {
		if wanted, missing = combine(all[id]); len(missing) == 0 {
			err := s.ensureRunning(ctx, id, wanted)
			return answer{Running: err == nil}, err
		}
	}
	// The file that cannot be read may be the one that asks for this daemon.
	if readErr != nil {
		return answer{}, readErr
	}
	s.stop(ctx, id)
	if len(missing) > 0 {
		return answer{Missing: missing}, nil
	}
	return answer{}, s.mounter.unmount(s.dir.home(id))
}

func (s *Supervisor) ensureRunning(ctx context.Context, id string, wanted launch) error {
	if p := s.process(id); p != nil && p.running() && reflect.DeepEqual(p.launch, wanted) {
		return nil
	}
	s.stop(ctx, id)
	if ctx.Err() != nil {
		return ErrNoSupervisor
	}
	p, err := start(ctx, wanted, s.dir.home(id), s.mounter)
	if err != nil {
		return fmt.Errorf("start the MPS daemon for %v: %w", wanted.Devices, err)
	}
	klog.FromContext(ctx).Info("Started an MPS daemon", "daemon", id, "devices", wanted.Devices)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes[id] = p
	return nil
}

func (s *Supervisor) process(id string) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.processes[id]
}

// stop ends a daemon, if it was started. The caller holds the daemon's lock.
func (s *Supervisor) stop(ctx context.Context, id string) {
	p := s.process(id)
	if p == nil {
		return
	}
	log := klog.FromContext(ctx).WithValues("daemon", id, "devices", p.launch.Devices)
	if p.running() {
		p.stop()
		log.Info("Ended an MPS daemon")
	} else {
		log.Error(p.exitErr, "An MPS daemon has ended by itself")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.processes, id)
}
