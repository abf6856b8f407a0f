package mps

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A restart, which takes both times, must fit into the driver's default --hardware-timeout.
const (
	startTimeout = 8 * time.Second
	quitTimeout  = 4 * time.Second
	pollInterval = 20 * time.Millisecond
)

// process is a daemon that has been started.
type process struct {
	launch  launch
	home    home
	mounter mounter
	output  lastOutput
	pid     int
	// exited is closed once the daemon and its servers are gone, and exitErr then says how the daemon ended.
	exited  chan struct{}
	exitErr error
}

// start returns once the daemon answers and has its limits.
func start(ctx context.Context, l launch, h home, m mounter) (*process, error) {
	commands, err := l.commands()
	if err != nil {
		return nil, err
	}
	if err := m.mount(h); err != nil {
		return nil, err
	}
	if err := h.prepare(l.LibraryDir); err != nil {
		return nil, err
	}
	p := &process{launch: l, home: h, mounter: m, exited: make(chan struct{})}
	if err := m.enter(h, p.spawn); err != nil {
		return nil, err
	}
	if err := p.configure(ctx, commands); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

func (p *process) command(ctx context.Context, at paths) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.launch.Program)
	cmd.Env = []string{
		"CUDA_VISIBLE_DEVICES=" + strings.Join(p.launch.uuids, ","),
		"CUDA_MPS_PIPE_DIRECTORY=" + at.pipe,
		"CUDA_MPS_LOG_DIRECTORY=" + at.log,
		"LD_LIBRARY_PATH=" + at.libraries,
		"PATH=" + filepath.Dir(p.launch.Program), // for nvidia-cuda-mps-server
	}
	cmd.WaitDelay = 100 * time.Millisecond // a server inherits the daemon's output
	return cmd
}

func (p *process) spawn(at paths) error {
	cmd := p.command(context.Background(), at)
	cmd.Args = append(cmd.Args, "-f")
	if p.launch.Settings.MultiUser {
		cmd.Args = append(cmd.Args, "-M")
	}
	cmd.Stdout = io.MultiWriter(&p.output, os.Stderr)
	cmd.Stderr = cmd.Stdout
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.pid = cmd.Process.Pid
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ProcessState says more
		p.exitErr = fmt.Errorf("nvidia-cuda-mps-control ended with %s, and its last output was %q", cmd.ProcessState, p.output.String())
		// A server that has lost its daemon would hold the devices for ever.
		for deadline := time.Now().Add(time.Second); syscall.Kill(-p.pid, syscall.SIGKILL) == nil && time.Now().Before(deadline); {
			time.Sleep(pollInterval)
		}
	}()
	return nil
}

// configure waits until the daemon answers, and then sends it the commands.
func (p *process) configure(ctx context.Context, commands []string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for p.ping(ctx) != nil {
		select {
		case <-p.exited:
			return p.exitErr
		case <-ctx.Done():
			return fmt.Errorf("nvidia-cuda-mps-control did not answer within %s, and its last output was %q", startTimeout, p.output.String())
		case <-time.After(pollInterval):
		}
	}
	var errs error
	for _, command := range commands {
		errs = errors.Join(errs, p.send(ctx, command))
	}
	return errs
}

// ping returns nil if the daemon answers where its clients look for it.
func (p *process) ping(ctx context.Context) error {
	return p.send(ctx, "get_default_active_thread_percentage")
}

// send gives the daemon one command.
func (p *process) send(ctx context.Context, command string) error {
	return p.mounter.enter(p.home, func(at paths) error {
		cmd := p.command(ctx, at)
		cmd.Stdin = strings.NewReader(command + "\n")
		var output lastOutput
		cmd.Stdout, cmd.Stderr = &output, &output
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("nvidia-cuda-mps-control refused %q: %w: %q", command, err, output.String())
		}
		return nil
	})
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// stop ends the daemon and its servers. A daemon that is asked to quit waits for its clients, so it is killed in the end.
func (p *process) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), quitTimeout)
	defer cancel()
	if p.running() && p.send(ctx, "quit") == nil {
		select {
		case <-p.exited:
		case <-ctx.Done():
		}
	}
	p.kill()
}

func (p *process) kill() {
	if p.running() {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL) // fails only if the daemon has just exited
	}
	<-p.exited
}

// lastOutput keeps the end of what is written to it.
type lastOutput struct {
	mu   sync.Mutex
	text []byte
}

func (o *lastOutput) Write(data []byte) (int, error) {
	const limit = 300
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, data...)
	o.text = o.text[max(len(o.text)-limit, 0):]
	return len(data), nil
}

func (o *lastOutput) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(bytes.TrimSpace(o.text))
}
