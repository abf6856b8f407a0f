package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/kerf-dra/kerf/internal/device"
)

// method declares a backend call for both the parent and the worker. Capability is
// the interface that a backend must implement for it. Arg and Result travel as JSON.
type method[Capability device.Backend, Arg, Result any] struct {
	traits
	// run makes the call, in the worker.
	run func(context.Context, Capability, input[Arg]) (Result, error)
	// errorIn is for a method that reports a failure inside its result.
	errorIn func(Result) *device.Error
	// leftHanging is for a method that can answer without waiting for every card.
	// It reports whether a thread may still be stuck in the library.
	leftHanging func(Result) bool
}

// traits are what is known of a method apart from its types.
type traits struct {
	name string
	// feature names the capability in the error for a backend that lacks it.
	feature string
	// changesCard makes the call hold the card's change lock.
	changesCard bool
	// waitsForChanges makes the call wait while another worker holds that lock.
	waitsForChanges bool
	// needsNewProcess keeps the call out of a process whose library is already loaded.
	needsNewProcess bool
}

// none is the argument or result of a method that has none.
type none struct{}

// input is what a method gets in the worker.
type input[Arg any] struct {
	card device.Address
	arg  Arg
	// report sends an event to the parent. It may be kept, and called at any time.
	report func(device.Event)
}

// handlers has, by name, how a worker serves each method.
var handlers = map[string]func(session, request) reply{}

// register makes a method known to workers.
func register[Capability device.Backend, Arg, Result any](m method[Capability, Arg, Result]) method[Capability, Arg, Result] {
	if handlers[m.name] != nil {
		panic("two worker methods are named " + m.name)
	}
	handlers[m.name] = m.serve
	return m
}

// call runs the method in one of the pool's processes. Like a backend, it may
// return a partial result together with an error.
func (m method[Capability, Arg, Result]) call(ctx context.Context, p *Pool, card device.Address, arg Arg) (Result, error) {
	var result Result
	encoded, err := json.Marshal(arg)
	if err != nil {
		return result, fmt.Errorf("encode the argument of %s: %w", m.name, err)
	}
	answer, err := p.call(ctx, call{traits: m.traits, card: card, arg: encoded})
	if len(answer) > 0 {
		err = cmp.Or(err, json.Unmarshal(answer, &result))
	}
	return result, err
}

// serve answers a request for the method, in the worker.
func (m method[Capability, Arg, Result]) serve(s session, r request) reply {
	backend, capable := s.backend.(Capability)
	if !capable {
		return errorReply(device.Refused.Errorf("Kerf does not support %s on %s chips", m.feature, s.vendor))
	}
	in := input[Arg]{card: r.Card, report: s.report}
	if len(r.Arg) > 0 {
		if err := json.Unmarshal(r.Arg, &in.arg); err != nil {
			return errorReply(fmt.Errorf("decode the argument of %s: %w", m.name, err))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	result, err := m.run(ctx, backend, in)
	encoded, encodeErr := json.Marshal(result)

	answer := reply{Result: encoded, Err: device.NewError(cmp.Or(err, encodeErr))}
	failure := answer.Err
	if failure == nil && m.errorIn != nil {
		failure = m.errorIn(result)
	}
	// The driver that is loaded next may need another version of the library.
	answer.MustRestart = failure != nil && failure.Kind == device.Unloaded
	answer.LeftHanging = m.leftHanging != nil && m.leftHanging(result)
	return answer
}

func errorReply(err error) reply { return reply{Err: device.NewError(err)} }
