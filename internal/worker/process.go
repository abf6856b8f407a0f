package worker

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// process is one child.
type process struct {
	cmd    *exec.Cmd
	client *client
	exited chan struct{}

	// Guarded by the pool's mutex.
	calls int
	idle  *time.Timer
}

func start(options Options) (*process, error) {
	job, err := json.Marshal(assignment{Vendor: options.Vendor.Name, Host: options.Host})
	if err != nil {
		return nil, err
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("connect to a worker process: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "worker"), os.NewFile(uintptr(pair[1]), "parent")
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, fmt.Errorf("connect to a worker process: %w", err)
	}

	cmd := exec.Command(options.Command[0], options.Command[1:]...)
	cmd.Args = append(cmd.Args, string(job))
	if options.Vendor.Env != nil {
		cmd.Env = append(os.Environ(), options.Vendor.Env(options.Host)...)
	}
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	cmd.ExtraFiles = []*os.File{theirs}
	// In a group of its own, a worker survives the terminal's interrupt
	// long enough for its parent to finish the calls under way.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("start a worker process: %w", err)
	}
	p := &process{cmd: cmd, client: newClient(conn), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // callers learn of a crash from the connection
		_ = conn.Close()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has already exited
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}
