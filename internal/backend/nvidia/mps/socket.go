package mps

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"
)

// answerTimeout leaves the supervisor the time to stop a daemon and start it again.
const answerTimeout = quitTimeout + startTimeout + 3*time.Second

// question asks the supervisor to bring one daemon in line with the requests. Without a daemon, it only asks for an answer.
type question struct {
	Daemon string `json:"daemon,omitempty"`
	// Probe also has the supervisor check that a running daemon answers.
	Probe bool `json:"probe,omitempty"`
}

type answer struct {
	Running bool `json:"running,omitempty"`
	// Missing are the devices for whose requests the daemon waits.
	Missing []string `json:"missing,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// ErrNoSupervisor means that no supervisor runs, and therefore no daemon.
var ErrNoSupervisor = errors.New("the MPS pod does not run on this node; " +
	"see `kubectl get pods -A -l app.kubernetes.io/name=kerf-mps -o wide`")

// IncompleteError means that a daemon waits for the requests of further cards.
type IncompleteError struct{ Missing []string }

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("the MPS daemon also needs %s, for which it has no request; "+
		"the devices of one request must have the same enforcement and computeEnforcement", strings.Join(e.Missing, ", "))
}

// Ping returns nil if the supervisor answers.
func (d Dir) Ping(ctx context.Context) error {
	_, err := d.ask(ctx, question{})
	return err
}

// AwaitRunning returns nil once a daemon that the cards have asked for runs.
func (d Dir) AwaitRunning(ctx context.Context, id string) error {
	return d.await(ctx, question{Daemon: id})
}

// AwaitReachable is AwaitRunning, and also checks that a client would find the daemon. That takes a run of its program.
func (d Dir) AwaitReachable(ctx context.Context, id string) error {
	return d.await(ctx, question{Daemon: id, Probe: true})
}

func (d Dir) await(ctx context.Context, q question) error {
	a, err := d.ask(ctx, q)
	switch {
	case err != nil || a.Running:
		return err
	case len(a.Missing) > 0:
		return &IncompleteError{a.Missing}
	}
	return errors.New("the MPS daemon has not been asked for; check that Kerf runs on this node")
}

// AwaitEnded returns nil once a daemon whose request has been withdrawn no longer holds its devices.
func (d Dir) AwaitEnded(ctx context.Context, id string) error {
	if _, err := d.ask(ctx, question{Daemon: id}); !errors.Is(err, ErrNoSupervisor) {
		return err
	}
	return nil
}

func (d Dir) ask(ctx context.Context, q question) (a answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", d.socket())
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return a, ErrNoSupervisor
	}
	if err != nil {
		return a, fmt.Errorf("reach the MPS pod: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err = json.NewEncoder(conn).Encode(q); err == nil {
		err = json.NewDecoder(conn).Decode(&a)
	}
	switch {
	case err != nil:
		return a, fmt.Errorf("the MPS pod of this node did not answer: %w; see its log", err)
	case a.Error != "":
		return a, errors.New(a.Error)
	}
	return a, nil
}

// serve answers questions until the listener is closed.
func serve(listener net.Listener, respond func(question) answer) {
	defer listener.Close()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			var q question
			if json.NewDecoder(conn).Decode(&q) == nil {
				_ = json.NewEncoder(conn).Encode(respond(q)) // the other side reports a lost answer
			}
		}()
	}
}
