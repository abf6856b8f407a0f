package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// InNetwork runs fn on a thread in the lab's network namespace. Sockets that
// fn opens and processes that it starts stay there; goroutines that it starts
// do not. The thread ends with fn, which sets off a child's Pdeathsig.
func (l *Lab) InNetwork(fn func() error) error {
	return l.enter([]string{"net"}, fn)
}

// Dial connects to a numeric address on the lab's network.
func (l *Lab) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = l.InNetwork(func() error {
		var dialer net.Dialer
		conn, err = dialer.DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// StartCommand starts cmd inside the lab, where it sees the node's files,
// processes and network. The caller must wait for it, or the lab cannot end.
func (l *Lab) StartCommand(cmd *exec.Cmd) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	return l.enter([]string{"net", "uts", "ipc", "pid", "mnt"}, func() error {
		// Entering moved this thread to /, where it stays if the lab hides dir.
		_ = os.Chdir(dir)
		return cmd.Start()
	})
}

// RunCommand is StartCommand followed by cmd.Wait.
func (l *Lab) RunCommand(cmd *exec.Cmd) error {
	if err := l.StartCommand(cmd); err != nil {
		return err
	}
	return cmd.Wait()
}

// Kubectl returns a kubectl command for StartCommand or RunCommand.
func (l *Lab) Kubectl(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, l.state.program(kubectlProgram), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+l.Kubeconfig(), "KUBECACHEDIR="+runDir+"/kubectl",
		"PATH="+l.state.BinDir+":"+os.Getenv("PATH")) // for kubectl kerf
	return cmd
}

// enter runs fn on a throwaway thread that has joined some of the lab's namespaces.
func (l *Lab) enter(namespaces []string, fn func() error) error {
	return onThrowawayThread(func() error {
		if err := l.join(namespaces); err != nil {
			return err
		}
		return fn()
	})
}

func (l *Lab) join(namespaces []string) (err error) {
	// All are opened first, because /proc changes with the mount namespace.
	var files []*os.File
	defer func() {
		for _, file := range files {
			err = errors.Join(err, file.Close())
		}
	}()
	for _, name := range namespaces {
		file, err := os.Open(l.state.Init.procPath("ns/" + name))
		if err != nil {
			return fmt.Errorf("%w in %s: %w", ErrNotUp, l.state.Dir, err)
		}
		files = append(files, file)
	}
	if !l.state.Init.alive() {
		return fmt.Errorf("%w in %s", ErrNotUp, l.state.Dir)
	}
	// A thread that shares its root with others cannot change mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("unshare the root directory: %w", err)
	}
	for _, file := range files {
		if err := unix.Setns(int(file.Fd()), 0); err != nil {
			return fmt.Errorf("enter %s: %w", file.Name(), err)
		}
	}
	return nil
}

func onThrowawayThread(fn func() error) error {
	done := make(chan error, 1)
	go func() {
		// Closed as well, for an fn that leaves through a test's FailNow.
		defer close(done)
		// The runtime ends a thread whose goroutine exits while locked to it.
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// Except the main thread, which /proc/self describes. Occupy it.
			defer runtime.UnlockOSThread()
			done <- onThrowawayThread(fn)
			return
		}
		done <- fn()
	}()
	return <-done
}
