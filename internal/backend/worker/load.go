package worker

import (
	"context"
	"encoding/json"
	"time"

	"github.com/kerf-dra/kerf/internal/device"
)

// A reading of the load is never worth a pod's time. So it takes no lock that another
// call waits for, and its failure isolates no card and ends no process that serves pods.
//
//   - A library that is not thread-safe is read in processes that do nothing else.
//   - A thread-safe library is read in the process that also changes the cards. To the
//     vendor's driver a second process would be one more client, which can block a change.

// crashPause is how long readings rest after two in a row have ended the process that serves pods.
const crashPause = 10 * time.Minute

// readState is what a pool remembers of the readings of one card that share a process with other calls.
type readState struct {
	// underWay is set until the process has answered or ended.
	underWay bool
	// crashes counts the readings in a row during which the process ended.
	crashes   int
	lastCrash time.Time
}

var readLoadMethod = register(method[device.Backend, none, []device.ChipReading]{
	traits: traits{name: "ReadLoad"},
	run: func(ctx context.Context, b device.Backend, in input[none]) (_ []device.ChipReading, err error) {
		// go-nvml panics if a list has grown since it asked for the length, as when a process starts to work.
		defer func() {
			if cause := recover(); cause != nil {
				err = device.Transient.Errorf("the reading panicked, and is passed over: %v", cause)
			}
		}()
		if reader, ok := b.(device.LoadReader); ok {
			return reader.ReadLoad(ctx, in.card)
		}
		return nil, nil
	},
})

// ReadLoad implements device.LoadReader. It returns no readings for a backend that is no LoadReader.
func (p *Pool) ReadLoad(ctx context.Context, card device.Address) ([]device.ChipReading, error) {
	if p.readers != nil {
		return readLoadMethod.call(ctx, p.readers, card, none{})
	}
	child, err := p.beginReading(card)
	if err != nil {
		return nil, err
	}
	done := make(chan response, 1)
	go func() {
		r := response{}
		if <-child.started; child.startErr != nil {
			r.reply.Err = device.NewError(child.startErr)
		} else {
			r = <-child.client.send(request{Method: readLoadMethod.name, Card: card, Timeout: p.options.Timeout / 2})
		}
		p.endReading(card, r)
		done <- r
	}()
	select {
	case r := <-done:
		if err := p.responseError(r); err != nil {
			return nil, err
		}
		var readings []device.ChipReading
		err := json.Unmarshal(r.reply.Result, &readings)
		return readings, err
	case <-ctx.Done():
		return nil, p.gaveUpError(child)
	}
}

// beginReading returns the process for a reading. The reading does not count among the process's
// users, so one that hangs keeps no process alive. It costs one thread, and the card's later readings.
func (p *Pool) beginReading(card device.Address) (*process, error) {
	if err := checkPaused(p.options.Host); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.reads[card.ID]
	switch {
	case state.underWay, p.isolatedCards[card.ID]:
		return nil, p.hungError()
	case state.crashes > 1 && time.Since(state.lastCrash) < crashPause:
		return nil, device.Refused.Errorf("the process that calls the %s library has twice ended while it read the load; "+
			"if that recurs, upgrade the driver or set --load-interval=0", p.options.Vendor.Name)
	}
	child, err := p.chooseLocked(call{card: card})
	state.underWay = err == nil
	p.reads[card.ID] = state
	return child, err
}

func (p *Pool) endReading(card device.Address, r response) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var next readState
	if r.err != nil {
		next = readState{crashes: p.reads[card.ID].crashes + 1, lastCrash: time.Now()}
	}
	p.reads[card.ID] = next
}
