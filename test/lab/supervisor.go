package lab

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/test/lab/gate"
)

const (
	supervisorSocket  = runDir + "/supervisor.sock"
	supervisorService = "Supervisor"
)

// The supervisor's messages are aliases of unnamed types because net/rpc
// takes no unexported named ones.
type (
	startRequest = struct {
		Component Component
		Args, Env []string
		Log       string
	}
	signalRequest = struct {
		Component Component
		Signal    syscall.Signal
	}
	status = struct {
		// PID is 0 unless the component is running.
		PID int
		// Exit says how it last ended.
		Exit string
	}
)

// supervisor is the lab's first process. It restarts nothing: a test that
// stops a component wants it to stay stopped, and one that crashes is news.
type supervisor struct {
	detached atomic.Bool

	mu         sync.Mutex
	components map[Component]status
}

// supervise serves requests until lifeline ends, or for ever once detached.
func supervise(lifeline io.Reader) error {
	s := &supervisor{components: map[Component]status{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			s.reap()
		}
	}()

	server := rpc.NewServer()
	if err := server.RegisterName(supervisorService, s); err != nil {
		return err
	}
	listener, err := net.Listen("unix", supervisorSocket)
	if err != nil {
		return err
	}
	go server.Accept(listener)

	_, err = io.Copy(io.Discard, lifeline)
	if s.detached.Load() {
		select {}
	}
	return err
}

// reap collects components and the orphans that every first process inherits.
func (s *supervisor) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var ws unix.WaitStatus
		pid, err := unix.Wait4(-1, &ws, unix.WNOHANG, nil)
		if err != nil || pid == 0 {
			return
		}
		for component, st := range s.components {
			if st.PID == pid {
				s.components[component] = status{Exit: gate.Describe(ws)}
			}
		}
	}
}

// Start runs a component in a process group of its own.
func (s *supervisor) Start(req startRequest, _ *struct{}) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.components[req.Component].PID != 0 {
		return fmt.Errorf("%s is already running", req.Component)
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, null.Close()) }()
	log, err := os.OpenFile(req.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()

	// Not os/exec, whose Wait would compete with reap.
	pid, err := syscall.ForkExec(req.Args[0], req.Args, &syscall.ProcAttr{
		Env:   req.Env,
		Files: []uintptr{null.Fd(), log.Fd(), log.Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		return fmt.Errorf("run %s: %w", req.Args[0], err)
	}
	s.components[req.Component] = status{PID: pid}
	return nil
}

// Signal signals a running component. SIGKILL takes its process group along,
// as the end of a container would.
func (s *supervisor) Signal(req signalRequest, _ *struct{}) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	pid := s.components[req.Component].PID
	if pid == 0 {
		return fmt.Errorf("%s is not running", req.Component)
	}
	if req.Signal == unix.SIGKILL {
		pid = -pid
	}
	return unix.Kill(pid, req.Signal)
}

// Status says whether a component runs.
func (s *supervisor) Status(component Component, reply *status) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	*reply = s.components[component]
	return nil
}

// Detach makes the supervisor outlive its lifeline.
func (s *supervisor) Detach(struct{}, *struct{}) error {
	s.detached.Store(true)
	return nil
}
