// Package worker runs a vendor's library in child processes. A call into C
// cannot be cancelled, a library cannot be unloaded, and one that crashes
// takes its process along; a child can simply be killed.
package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// held keeps the lock from the garbage collector: it must last until exit.
var held *flock.Flock

// socketFD is the child's end of the connection. Vendor libraries print to
// standard output, so that cannot be it.
const socketFD = 3

// Request holds the arguments of any Backend method.
type Request struct {
	Number    uint64           `json:"number"`
	Method    string           `json:"method"`
	Card      device.Address   `json:"card,omitzero"`
	Partition device.Partition `json:"partition,omitzero"`
	Mode      device.Mode      `json:"mode,omitempty"`
	// Timeout is when a method that can give a partial answer should.
	Timeout time.Duration   `json:"timeout"`
	Config  v1alpha1.Config `json:"config,omitzero"`
}

func (r Request) operation() operation { return operation{r.Card.ID, r.Method} }

func (r Request) changesCard() bool {
	return slices.Contains([]string{"SetMode", "Create", "Carve", "Destroy", "Tune"}, r.Method)
}

// Reply holds the results of any Backend method.
type Reply struct {
	Number       uint64              `json:"number"`
	Listing      device.Listing      `json:"listing,omitzero"`
	Card         device.Card         `json:"card,omitzero"`
	Observation  device.Observation  `json:"observation,omitzero"`
	Health       device.Health       `json:"health,omitzero"`
	Identity     v1alpha1.Identity   `json:"identity,omitzero"`
	SelfTestInfo device.SelfTestInfo `json:"survey,omitzero"`
	Edits        *device.Edits       `json:"edits,omitempty"`
	CreateResult device.CreateResult `json:"carving,omitzero"`
	Err          *device.Error       `json:"err,omitempty"`
	// Event is set in a reply that answers no request, and has nothing else.
	Event *device.Event `json:"event,omitempty"`
	// SameCommon says that the edits lack their common part, which is as last sent.
	SameCommon bool `json:"sameCommon,omitempty"`
	// Spent says that the process is of no further use.
	Spent bool `json:"spent,omitempty"`
}

// assignment is the last argument of a worker's command line.
type assignment struct {
	Vendor string      `json:"vendor"`
	Host   device.Host `json:"host"`
}

// Serve is the child's main function. It returns as soon as the parent has gone
// or Kerf is paused, and the caller must then exit to end the calls under way.
func Serve(vendors []device.Vendor, argument string) error {
	var job assignment
	if err := json.Unmarshal([]byte(argument), &job); err != nil {
		return fmt.Errorf("read the worker's assignment: %w", err)
	}
	i := slices.IndexFunc(vendors, func(v device.Vendor) bool { return v.Name == job.Vendor })
	if i < 0 {
		return fmt.Errorf("unknown vendor %q", job.Vendor)
	}
	// Without a plugin directory there is no one to wait for this lock.
	held = attachment(job.Host)
	_ = held.RLock()
	open := sync.OnceValues(func() (device.Backend, error) {
		if err := checkPaused(job.Host); err != nil {
			return nil, err
		}
		return vendors[i].Open(job.Host)
	})
	broken := answer(os.NewFile(socketFD, "parent"), func(request Request, report func(device.Event)) Reply {
		return handle(open, request, report)
	})
	for checkPaused(job.Host) == nil {
		select {
		case err := <-broken:
			if errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
				return nil
			}
			return err
		case <-time.After(pausePoll):
		}
	}
	return nil
}

func handle(open func() (device.Backend, error), request Request, report func(device.Event)) (reply Reply) {
	backend, err := open()
	reply.Spent = err != nil
	if err == nil {
		err = dispatch(backend, request, report, &reply)
	}
	reply.Err = device.NewError(err)
	// The driver that comes next may need another library.
	if failure := cmp.Or(reply.Err, reply.CreateResult.Err); failure != nil && failure.Kind == device.Unloaded {
		reply.Spent = true
	}
	return reply
}

func dispatch(backend device.Backend, request Request, report func(device.Event), reply *Reply) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), request.Timeout)
	defer cancel()
	switch request.Method {
	case "Start": // opening the library is all
	case "Watch":
		err = watch(backend, request.Card, report)
	case "List":
		reply.Listing, err = backend.List(ctx)
	case "Describe":
		reply.Card, err = backend.Describe(ctx, request.Card, request.Config)
	case "Observe":
		reply.Observation, err = backend.Observe(ctx, request.Card)
	case "Check":
		if err = watch(backend, request.Card, report); err == nil {
			reply.Health, err = backend.Check(ctx, request.Card, request.Config)
		}
	case "SetMode":
		err = backend.(device.ModeSwitcher).SetMode(ctx, request.Card, request.Mode)
	case "Create":
		err = backend.(device.Partitioner).Create(ctx, request.Partition)
	case "Carve":
		reply.CreateResult, err = device.CreateAndObserve(ctx, backend.(device.Partitioner), request.Partition)
	case "Destroy":
		err = backend.(device.Partitioner).Destroy(ctx, request.Partition)
	case "Tune":
		err = backend.(device.Configurer).ApplyConfig(ctx, request.Partition)
	case "Edits":
		reply.Edits = new(device.Edits)
		*reply.Edits, err = backend.Edits(ctx, request.Partition)
	case "Identify":
		reply.Identity, err = backend.Identify(ctx, request.Partition)
	case "Survey":
		reply.SelfTestInfo, err = backend.(device.SelfTester).SelfTestInfo(ctx, request.Card)
	default:
		err = fmt.Errorf("unknown method %q", request.Method)
	}
	return err
}

func watch(backend device.Backend, card device.Address, report func(device.Event)) error {
	if watcher, ok := backend.(device.Watcher); ok {
		return watcher.Watch(card, report)
	}
	return nil
}
