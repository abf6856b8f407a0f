package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"syscall"
	"time"
)

const (
	pollInterval = 100 * time.Millisecond
	// pollTimeout is generous, for busy machines. A component that exits is noticed at once.
	pollTimeout = 3 * time.Minute
)

// Start starts stopped components, together, and waits until each is ready.
func (l *Lab) Start(ctx context.Context, components ...Component) error {
	specs := make([]spec, len(components))
	for i, c := range components {
		var err error
		if specs[i], err = l.spec(c); err != nil {
			return err
		}
		l.reportStart(c)
		if err := l.launch(ctx, c, specs[i]); err != nil {
			return err
		}
	}
	for i, c := range components {
		// Any of them exiting can be why this one never becomes ready.
		culprit := c
		err := poll(ctx, func(ctx context.Context) error {
			for _, other := range components {
				if err := l.Running(ctx, other); err != nil {
					culprit = other
					return finalError{err}
				}
			}
			if err := specs[i].ready(ctx); err != nil {
				return fmt.Errorf("%s is not ready: %w", c, err)
			}
			return nil
		})
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return l.withLog(culprit, err)
		}
	}
	return nil
}

func (l *Lab) reportStart(c Component) {
	if l.state.isFirst() {
		report(l.state.Progress, "Starting %s", c)
		return
	}
	report(l.state.Progress, "Starting %s on %s", c, l.Name())
}

func (l *Lab) launch(ctx context.Context, c Component, s spec) error {
	if c == Driver {
		return l.startDriver()
	}
	return l.call(ctx, "Start", startRequest{Component: c, Args: s.args, Env: s.env, Log: l.LogPath(c)}, &struct{}{})
}

// Stop sends a signal to a component and waits until it has exited.
func (l *Lab) Stop(ctx context.Context, c Component, signal syscall.Signal) error {
	if c == Driver {
		return l.killDriver(ctx, signal)
	}
	if err := l.call(ctx, "Signal", signalRequest{Component: c, Signal: signal}, &struct{}{}); err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) error {
		st, err := l.status(ctx, c)
		if err != nil {
			return finalError{err}
		}
		if st.PID != 0 {
			return fmt.Errorf("%s is still running", c)
		}
		return nil
	})
}

// Running returns nil if the component is running, and otherwise how it ended.
func (l *Lab) Running(ctx context.Context, c Component) error {
	if c == Driver {
		return l.driverRunning()
	}
	st, err := l.status(ctx, c)
	switch {
	case err != nil || st.PID != 0:
		return err
	case st.Exit == "":
		return fmt.Errorf("%s was never started", c)
	default:
		return fmt.Errorf("%s %s", c, st.Exit)
	}
}

func (l *Lab) status(ctx context.Context, c Component) (status, error) {
	var st status
	err := l.call(ctx, "Status", c, &st)
	return st, err
}

// call makes one request of the supervisor.
func (l *Lab) call(ctx context.Context, method string, request, reply any) error {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", l.Path(supervisorSocket))
	if err != nil {
		return fmt.Errorf("reach the lab's supervisor: %w", err)
	}
	client := rpc.NewClient(conn)
	return errors.Join(client.Call(supervisorService+"."+method, request, reply), client.Close())
}

// finalError tells poll that trying again is pointless.
type finalError struct{ error }

// poll calls check until it succeeds. On giving up, it returns check's last error.
func poll(ctx context.Context, check func(context.Context) error) error {
	deadline := time.Now().Add(pollTimeout)
	for {
		attempt, cancel := context.WithTimeout(ctx, pollTimeout)
		err := check(attempt)
		cancel()
		if final, ok := errors.AsType[finalError](err); ok {
			return final.error
		}
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", pollTimeout, err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}
