package core

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Effect is what a fault does to a call.
type Effect string

const (
	// Fail reports failure and does nothing.
	Fail Effect = "fail"
	// FailAfter takes effect and reports failure.
	FailAfter Effect = "fail-after"
	// Ignore reports success and does nothing; results are left unwritten.
	Ignore Effect = "ignore"
	// Hang blocks until faults are cleared, and then takes effect.
	Hang Effect = "hang"
	// HangAfter takes effect, and then blocks until faults are cleared.
	HangAfter Effect = "hang-after"
)

var effects = []Effect{Fail, FailAfter, Ignore, Hang, HangAfter}

// hangPoll is how soon a hung call notices that it has been released.
const hangPoll = 5 * time.Millisecond

// Fault makes matching calls misbehave.
type Fault struct {
	// Chip limits the fault to calls about one chip; empty matches any call.
	Chip string `json:"chip,omitempty"`
	// Call limits the fault to one C function; empty matches any. A name
	// without a version suffix covers every version.
	Call string `json:"call,omitempty"`
	// Skip is the number of matching calls to let through first.
	Skip int `json:"skip,omitempty"`
	// Times is how often the fault fires; 0 means until it is cleared.
	Times int `json:"times,omitempty"`
	// Effect is what happens to the call.
	Effect Effect `json:"effect"`
	// Code is the vendor's return code for Fail and FailAfter; 0 stands for
	// the vendor's unknown error.
	Code int `json:"code,omitempty"`
}

// InjectedError is the failure that a fault puts in place of a call's result.
type InjectedError struct {
	// Code is the fault's.
	Code int
}

func (e *InjectedError) Error() string {
	return fmt.Sprintf("injected failure (code %d)", e.Code)
}

type armedFault struct {
	Fault
	// Due counts the calls the fault was chosen for, and Fired those on which
	// it has had its effect. They differ while a call is still at work.
	Seen, Due, Fired int
	// Index and Clearings identify the fault: its place in the list, and the
	// node's count when it was injected.
	Index, Clearings int
}

func (f armedFault) watches(call Call) bool {
	return (f.Times == 0 || f.Due < f.Times) &&
		(f.Chip == "" || f.Chip == call.Chip) &&
		(f.Call == "" || f.Call == call.Name || f.Call == Unversioned(call.Name))
}

// Inject adds a fault. Where several are due on one call, the oldest fires.
func (m *Machine) Inject(fault Fault) error {
	if !slices.Contains(effects, fault.Effect) {
		return fmt.Errorf("unknown effect %q: choose from %v", fault.Effect, effects)
	}
	if fault.Skip < 0 || fault.Times < 0 {
		return errors.New("a fault's skip and times cannot be negative")
	}
	return m.control.Update(func(c *control) error {
		c.Faults = append(c.Faults, armedFault{Fault: fault, Index: len(c.Faults), Clearings: c.Clearings})
		return nil
	})
}

// ClearFaults removes every fault and releases hung calls.
func (m *Machine) ClearFaults() error {
	return m.control.Update(func(c *control) error {
		c.Faults = nil
		c.Clearings++
		return nil
	})
}

// Fired counts the calls that faults have hit since they were last cleared.
// A call hit by FailAfter or HangAfter counts once it has taken effect.
func (m *Machine) Fired() (int, error) {
	c, err := m.control.Load()
	fired := 0
	for _, f := range c.Faults {
		fired += f.Fired
	}
	return fired, err
}

// trigger counts the call against the faults and returns the one that is due,
// or one without an effect.
func (m *Machine) trigger(seen control, call Call) (due armedFault, err error) {
	if !slices.ContainsFunc(seen.Faults, func(f armedFault) bool { return f.watches(call) }) {
		return due, nil
	}
	err = m.control.Update(func(c *control) error {
		for i := range c.Faults {
			f := &c.Faults[i]
			if !f.watches(call) {
				continue
			}
			f.Seen++
			if f.Seen > f.Skip && due.Effect == "" {
				f.Due++
				due = *f
			}
		}
		return nil
	})
	return due, err
}

// fire records that the fault has struck, and then fails or hangs.
func (m *Machine) fire(fault armedFault) error {
	err := m.control.Update(func(c *control) error {
		if c.Clearings == fault.Clearings {
			c.Faults[fault.Index].Fired++
		}
		return nil
	})
	if err != nil || fault.Effect == Ignore {
		return err
	}
	if fault.Effect == Fail || fault.Effect == FailAfter {
		return &InjectedError{Code: fault.Code}
	}
	for {
		c, err := m.control.Load()
		if err != nil || c.Clearings != fault.Clearings {
			return err
		}
		time.Sleep(hangPoll)
	}
}
