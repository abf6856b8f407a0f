package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const noHardware = "none"

// Up starts a lab and returns once it can run pods and Kerf has published its
// slices. If it fails, it leaves nothing behind. The lab ends with this
// process unless it is detached.
func Up(ctx context.Context, opts Options) (*Lab, error) {
	if os.Geteuid() != 0 {
		return nil, ErrNeedsRoot
	}
	if err := opts.complete(); err != nil {
		return nil, err
	}
	_, err := os.Stat(opts.Dir)
	l := &Lab{state: state{Options: opts, OwnsDir: errors.Is(err, fs.ErrNotExist)}}
	if err := os.MkdirAll(opts.Dir, 0o755); err != nil {
		return nil, err
	}
	waiting := func() { report(opts.Progress, "Waiting for another lab command in %s", opts.Dir) }
	err = withLock(ctx, opts.Dir, waiting, func() error {
		if err := l.claimDir(); err != nil {
			return err
		}
		if err := l.boot(ctx); err != nil {
			return errors.Join(err, l.cutLifeline(), l.state.destroy())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// complete fills in defaults and makes paths absolute.
func (o *Options) complete() error {
	if o.Dir == "" {
		return errors.New("the lab needs a directory")
	}
	o.Hardware = cmp.Or(o.Hardware, noHardware)
	if err := o.checkNodes(); err != nil {
		return err
	}
	if o.BinDir == "" {
		root, err := Checkout()
		if err != nil {
			return err
		}
		o.BinDir = filepath.Join(root, "bin")
	}
	for _, path := range []*string{&o.Dir, &o.BinDir, &o.DriverConfig} {
		if *path == "" {
			continue
		}
		abs, err := filepath.Abs(*path)
		if err != nil {
			return err
		}
		*path = abs
	}
	if o.DriverConfig != "" {
		if _, err := os.Stat(o.DriverConfig); err != nil {
			return fmt.Errorf("driver configuration: %w", err)
		}
	}
	return o.checkBuilt()
}

func (o *Options) checkNodes() error {
	switch {
	case o.ControlPlaneOnly && len(o.MoreNodes) > 0:
		return errors.New("a lab with only a control plane cannot have more nodes")
	case 1+len(o.MoreNodes) > maxNodes:
		return fmt.Errorf("a lab has at most %d nodes", maxNodes)
	}
	return nil
}

func (o *Options) checkBuilt() error {
	if o.ControlPlaneOnly {
		return nil
	}
	for _, name := range []string{driverBinary, controllerBinary, gateBinary, probeBinary, runcWrapperBinary} {
		if _, err := os.Stat(filepath.Join(o.BinDir, name)); err != nil {
			return fmt.Errorf("%w: run `make build`", err)
		}
	}
	return nil
}

// claimDir makes sure that the directory is empty, clearing away a lab that
// was killed but touching nothing else.
func (l *Lab) claimDir() error {
	dir := l.state.Dir
	old, err := readState(dir)
	switch {
	case errors.Is(err, ErrNotUp):
	case err != nil:
		return err
	case old.Init.alive():
		return fmt.Errorf("%w in %s, on hardware %s: end it with `kerf-lab down`, or choose another --dir", ErrAlreadyUp, dir, old.Hardware)
	default:
		report(l.state.Progress, "Clearing away a lab that was killed")
		// The directory carries the lock, so it passes to the new lab.
		l.state.OwnsDir, old.OwnsDir = old.OwnsDir, false
		if err := old.destroy(); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		return fmt.Errorf("%s holds files that are not a lab's, such as %s: choose an empty directory", dir, entries[0].Name())
	}
	return nil
}

func (l *Lab) boot(ctx context.Context) error {
	if err := l.layOut(ctx); err != nil {
		return err
	}
	if err := l.startInit(ctx); err != nil {
		return err
	}
	if err := l.connect(); err != nil {
		return err
	}
	if err := l.Start(ctx, Etcd, APIServer); err != nil {
		return err
	}
	if l.state.ControlPlaneOnly {
		return l.createBareNode(ctx)
	}
	if err := l.startNodes(ctx); err != nil {
		return err
	}
	return l.startKerf(ctx)
}

// nodes returns every node of a lab that Up is starting.
func (l *Lab) nodes() []*Lab { return append([]*Lab{l}, l.further...) }

// startNodes starts all that lies between the API server and Kerf.
func (l *Lab) startNodes(ctx context.Context) error {
	for _, further := range l.further {
		if err := l.powerOnFurther(ctx, further); err != nil {
			return err
		}
	}
	if err := l.publishImages(); err != nil {
		return err
	}
	if err := l.startNode(ctx, ControllerManager, Scheduler, Kubelet); err != nil {
		return err
	}
	for _, further := range l.further {
		if err := further.startNode(ctx, Kubelet); err != nil {
			return err
		}
	}
	return nil
}

// startNode starts containerd and then the given components, and leaves Kerf's gate closed.
func (l *Lab) startNode(ctx context.Context, components ...Component) error {
	// Any host has it, and the chart mounts it.
	etc := filepath.Join(l.node.Root(), "etc")
	if err := errors.Join(os.MkdirAll(etc, 0o755), l.shareBootID(), l.gate().Close("was never started")); err != nil {
		return err
	}
	if err := l.Start(ctx, Containerd); err != nil {
		return err
	}
	return l.Start(ctx, components...)
}

func (l *Lab) startKerf(ctx context.Context) error {
	if err := l.writeValues(); err != nil {
		return err
	}
	report(l.state.Progress, "Installing the chart")
	if err := l.Install(ctx); err != nil {
		return err
	}
	if !l.state.NoDriver {
		for _, node := range l.nodes() {
			if err := node.Start(ctx, Driver); err != nil {
				return err
			}
		}
	}
	return l.awaitController(ctx)
}

// layOut fills the lab's directory and builds the programs that are missing.
func (l *Lab) layOut(ctx context.Context) error {
	s := &l.state
	programs, err := FindPrograms()
	if err != nil {
		return err
	}
	s.Programs = programs.Dir
	// Before the programs, so that a misspelt model does not cost a long build.
	if err := l.layOutNode(); err != nil {
		return err
	}
	if err := l.layOutFurtherNodes(); err != nil {
		return err
	}
	needed := AllPrograms()
	if s.ControlPlaneOnly {
		needed = controlPlanePrograms()
	}
	if err := programs.Build(ctx, s.Progress, needed); err != nil {
		return err
	}
	for _, node := range l.nodes() {
		if err := node.state.writeNodeConfig(); err != nil {
			return err
		}
	}
	return errors.Join(s.writeCredentials(l.nodes()), s.writeSchedulerConfig())
}

// report writes a line of progress to w, which may be nil.
func report(w io.Writer, format string, args ...any) {
	if w != nil {
		_, _ = fmt.Fprintf(w, format+"\n", args...) // a closed terminal must not stop the lab
	}
}
