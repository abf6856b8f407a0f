package nvidia

import (
	"math"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

const (
	// maxEvents keeps a storm of XIDs from holding up a check.
	maxEvents = 1000
	// waitMillis is how long one wait for an XID lasts. A wait cannot be
	// cancelled, so this is also how long a replaced listener lingers.
	waitMillis = 60_000
	// emptyWaitPause keeps a wait that returns at once from spinning.
	emptyWaitPause = 10 * time.Millisecond
	// noInstance is the instance id of an event that belongs to no one instance.
	noInstance = math.MaxUint32
)

// Watch implements device.Watcher. The events are the XIDs that are not harmless.
func (b *backend) Watch(card device.Address, report func(device.Event)) error {
	s := b.state(card)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := b.refresh(s, card); err != nil {
		return err
	}
	s.report = report
	return b.listen(s)
}

// listen makes sure that a goroutine waits for the XIDs of the state's GPU in its
// present mode. The caller holds the state's mutex.
func (b *backend) listen(s *gpuState) error {
	if s.listener == nil || s.listener.gpu != s.gpu {
		set, ret := b.register(s.gpu)
		if ret == nvml.ERROR_NOT_SUPPORTED {
			return nil
		} else if ret != nvml.SUCCESS {
			return failure("listen for XIDs", ret)
		}
		if s.listener != nil {
			s.listener.close()
		}
		s.listener = &listener{gpu: s.gpu, set: set, report: s.report}
	}
	ret := s.listener.resume()
	if ret == nvml.SUCCESS {
		return nil
	}
	// After any other failure the set may still hold XIDs.
	if ret == nvml.ERROR_GPU_IS_LOST || ret == nvml.ERROR_INVALID_ARGUMENT {
		s.listener.close()
		s.listener = nil
	}
	return failure("read the XIDs", ret)
}

// register gives a GPU an event set of its own. In a shared set, one lost GPU
// would fail every wait.
func (b *backend) register(g *gpu) (nvml.EventSet, nvml.Return) {
	set, ret := b.nvml.EventSetCreate()
	if ret != nvml.SUCCESS {
		return nil, ret
	}
	if ret = g.RegisterEvents(nvml.EventTypeXidCriticalError, set); ret != nvml.SUCCESS {
		_ = set.Free()
	}
	return set, ret
}

// listener passes on the XIDs of one event set as they happen.
type listener struct {
	gpu    *gpu
	set    nvml.EventSet
	report func(device.Event)

	mu sync.Mutex
	// waiting says that a goroutine uses the set. That goroutine frees the set
	// once the listener is closed.
	waiting, closed bool
}

// resume starts the goroutine unless it runs. It first reads what is queued, so
// that the caller learns of a set that cannot be read.
func (l *listener) resume() nvml.Return {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting {
		return nvml.SUCCESS
	}
	for range maxEvents {
		ret := l.forward(0)
		if ret == nvml.ERROR_TIMEOUT {
			break
		} else if ret != nvml.SUCCESS {
			return ret
		}
	}
	l.waiting = true
	go l.wait()
	return nvml.SUCCESS
}

// wait forwards XIDs until the first failure, and leaves the retry to the next check.
func (l *listener) wait() {
	for {
		ret := l.forward(waitMillis)
		stop := l.finishWait(ret)
		if stop {
			return
		}
		if ret == nvml.ERROR_TIMEOUT {
			time.Sleep(emptyWaitPause)
		}
	}
}

// finishWait reports whether the goroutine must stop after a wait with this result,
// and frees the set if the listener was closed meanwhile.
func (l *listener) finishWait(ret nvml.Return) (stop bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = !l.closed && (ret == nvml.SUCCESS || ret == nvml.ERROR_TIMEOUT)
	if l.closed {
		_ = l.set.Free()
	}
	return !l.waiting
}

func (l *listener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if !l.waiting {
		_ = l.set.Free()
	}
}

// forward waits for one XID and reports it. Without one it returns TIMEOUT.
func (l *listener) forward(timeoutMillis uint32) nvml.Return {
	data, ret := l.set.Wait(timeoutMillis)
	switch {
	case ret != nvml.SUCCESS:
		return ret
	case data.EventType != nvml.EventTypeXidCriticalError:
		return nvml.ERROR_TIMEOUT
	case harmless(data.EventData):
		return nvml.SUCCESS
	}
	event := device.Event{Card: l.gpu.uuid, Model: l.gpu.product, Code: data.EventData}
	if contained(event.Code) && data.GpuInstanceId != noInstance {
		event.Instance = l.gpu.instanceByID(data.GpuInstanceId)
	}
	l.report(event)
	return nvml.SUCCESS
}

// instanceByID returns an instance's profile and placement, or nil if the
// instance has gone. Ids are reused, so this cannot wait for the next check.
func (g *gpu) instanceByID(id uint32) *device.Instance {
	handle, ret := g.GetGpuInstanceById(int(id))
	if ret != nvml.SUCCESS {
		return nil
	}
	info, ret := handle.GetInfo()
	if ret != nvml.SUCCESS {
		return nil
	}
	for _, p := range g.profiles {
		if p.Id == info.ProfileId {
			return &device.Instance{Profile: p.name, Placement: int(info.Placement.Start), Complete: true}
		}
	}
	return nil
}
