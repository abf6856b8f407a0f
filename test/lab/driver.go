package lab

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/kerf-dra/kerf/test/lab/gate"
)

// Kerf is a pod and no child of the supervisor, so it is started and stopped at its gate.

const killed = "was ended by SIGKILL"

func (l *Lab) gate() gate.Gate { return gate.Gate(l.LogDir()) }

func (l *Lab) startDriver() error {
	if _, closed := l.gate().Closed(); !closed {
		return fmt.Errorf("%s is already running", Driver)
	}
	return l.gate().Open()
}

func (l *Lab) driverRunning() error {
	if reason, closed := l.gate().Closed(); closed {
		return fmt.Errorf("%s %s", Driver, reason)
	}
	return nil
}

func (l *Lab) killDriver(ctx context.Context, signal syscall.Signal) error {
	if signal != syscall.SIGKILL {
		return errors.New("the lab only kills Kerf; to end it gently, delete its pod")
	}
	if l.driverRunning() != nil {
		return fmt.Errorf("%s is not running", Driver)
	}
	if err := l.gate().Close(killed); err != nil {
		return err
	}
	return poll(ctx, func(context.Context) error { return l.gate().Vacant() })
}
