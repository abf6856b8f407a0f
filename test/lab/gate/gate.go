// Package gate lets the lab keep Kerf down, which the kubelet would not: it
// restarts a killed container at once. The gate is the entry point of the lab's
// image of Kerf, and shares a directory with the lab.
package gate

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

const poll = 10 * time.Millisecond

// Gate is the shared directory.
type Gate string

func (g Gate) closedPath() string { return filepath.Join(string(g), "kerf.closed") }

// passage is locked for reading by each program that has passed the gate.
func (g Gate) passage() *flock.Flock { return flock.New(filepath.Join(string(g), "kerf.running")) }

// Close kills the programs that have passed, and holds up the next.
func (g Gate) Close(reason string) error {
	return renameio.WriteFile(g.closedPath(), []byte(reason), 0o644, renameio.WithTempDir(string(g)))
}

// Open lets programs pass.
func (g Gate) Open() error { return os.Remove(g.closedPath()) }

// Closed returns the reason while the gate is closed.
func (g Gate) Closed() (reason string, closed bool) {
	data, err := os.ReadFile(g.closedPath())
	return string(data), !errors.Is(err, fs.ErrNotExist)
}

// Vacant fails while a program that has passed is running.
func (g Gate) Vacant() error {
	passage := g.passage()
	if vacant, err := passage.TryLock(); !vacant {
		return errors.Join(errors.New("kerf is still running"), err)
	}
	return passage.Unlock()
}

// Run runs a program once the gate is open, copying its log to kerf.log. One
// that ends unasked closes the gate, since a crash is news.
func (g Gate) Run(cmd *exec.Cmd) error {
	terminate := make(chan os.Signal, 1)
	signal.Notify(terminate, syscall.SIGTERM)
	for _, closed := g.Closed(); closed; _, closed = g.Closed() {
		select {
		case <-terminate:
			return nil
		case <-time.After(poll):
		}
	}
	passage := g.passage()
	log, err := os.OpenFile(filepath.Join(string(g), "kerf.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err := errors.Join(err, passage.RLock()); err != nil {
		return err
	}
	defer passage.Close()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = os.Stdout, io.MultiWriter(log, os.Stderr), time.Second
	if err := cmd.Start(); err != nil {
		return errors.Join(err, g.Close(fmt.Sprint("did not start: ", err)))
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for asked := false; ; {
		select {
		case err := <-ended:
			if asked {
				return err
			}
			return errors.Join(err, g.Close(Describe(unix.WaitStatus(cmd.ProcessState.Sys().(syscall.WaitStatus)))))
		case <-terminate:
			asked = true
			_ = cmd.Process.Signal(syscall.SIGTERM) // fails only if it has just exited
		case <-time.After(poll):
			if _, closed := g.Closed(); closed {
				asked = true
				_ = cmd.Process.Kill() // likewise
			}
		}
	}
}

// Describe says how a process ended.
func Describe(status unix.WaitStatus) string {
	if status.Signaled() {
		return "was ended by " + unix.SignalName(status.Signal())
	}
	return fmt.Sprintf("exited with status %d", status.ExitStatus())
}
