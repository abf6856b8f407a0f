package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/test/sim"
)

// A further node is laid out like a lab without a control plane. It has its own
// first process, namespaces and cgroups, and a directory inside the first node's.

// maxNodes is how many nodes have an address.
const maxNodes = 254

// Name returns the name of the node that l acts on.
func (l *Lab) Name() string { return l.state.name() }

// NodeNames lists the cluster's nodes, beginning with NodeName.
func (l *Lab) NodeNames() []string {
	names := make([]string, 1+len(l.state.MoreNodes))
	for i := range names {
		names[i] = nodeName(i)
	}
	return names
}

// On returns a handle on the same cluster that acts on the named node: on its
// hardware, files, network, logs and components.
func (l *Lab) On(name string) (*Lab, error) {
	names := l.NodeNames()
	index := slices.Index(names, name)
	switch {
	case index < 0:
		return nil, fmt.Errorf("the lab has no node %q: choose from %s", name, strings.Join(names, ", "))
	case index == l.state.Index:
		return l, nil
	}
	other, err := Open(l.state.nodeDir(index))
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", name, err)
	}
	other.state.Progress = l.state.Progress
	return other, nil
}

func nodeName(index int) string {
	if index == 0 {
		return NodeName
	}
	return fmt.Sprintf("%s-%d", NodeName, index+1)
}

func (s *state) name() string { return nodeName(s.Index) }

func (s *state) isFirst() bool { return s.Index == 0 }

// clusterDir returns Options.Dir as it was given to Up.
func (s *state) clusterDir() string {
	if s.isFirst() {
		return s.Dir
	}
	return filepath.Dir(s.Dir)
}

func (s *state) nodeDir(index int) string {
	if index == 0 {
		return s.clusterDir()
	}
	return filepath.Join(s.clusterDir(), nodeName(index))
}

// layOutFurtherNodes makes the directory and the hardware of each node but the first.
func (l *Lab) layOutFurtherNodes() error {
	for i, hardware := range l.state.MoreNodes {
		further := &Lab{state: state{Options: l.state.Options, Programs: l.state.Programs, Index: i + 1}}
		s := &further.state
		s.Dir, s.Hardware = l.state.nodeDir(s.Index), cmp.Or(hardware, noHardware)
		l.further = append(l.further, further)
		if err := os.Mkdir(s.Dir, 0o755); err != nil {
			return err
		}
		if err := further.layOutNode(); err != nil {
			return fmt.Errorf("node %s: %w", s.name(), err)
		}
	}
	return nil
}

// layOutNode fills a node's directory, except for its configuration.
func (l *Lab) layOutNode() (err error) {
	s := &l.state
	// Saved first, so that Down recognises the directory wherever Up is killed.
	if err := s.save(); err != nil {
		return err
	}
	for _, dir := range []string{configDir, logDir} {
		if err := os.Mkdir(s.path(dir), 0o700); err != nil {
			return err
		}
	}
	if !s.hasHardware() {
		return nil
	}
	l.node, err = sim.New(s.path(hardwareDir), s.Hardware, s.BinDir)
	return err
}

// powerOnFurther creates a further node's namespaces, and connects them to the first node's.
func (l *Lab) powerOnFurther(ctx context.Context, further *Lab) error {
	// From then on, the first node is its lifeline.
	if err := errors.Join(further.startInit(ctx), further.cutLifeline()); err != nil {
		return err
	}
	if err := l.link(further); err != nil {
		return fmt.Errorf("connect %s to the lab's network: %w", further.Name(), err)
	}
	return further.connect()
}

// followFirstNode replaces standard input, the lifeline, with an idle connection to the
// first node's supervisor. So a further node ends with the first, however that ends.
func (s *state) followFirstNode() error {
	first, err := readState(s.clusterDir())
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: first.inside(supervisorSocket)}); err != nil {
		return fmt.Errorf("reach the first node's supervisor: %w", err)
	}
	return unix.Dup3(fd, unix.Stdin, 0)
}

// takeOverHostPaths puts a further node's hardware and logs where the first node has
// its own, because the chart has one set of host paths for all nodes.
func (s *state) takeOverHostPaths() error {
	for _, dir := range []string{hardwareDir, logDir} {
		if err := mount(s.path(dir), filepath.Join(s.clusterDir(), dir), "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	return nil
}

// destroyFurtherNodes also clears away a node that Up had only begun.
func (s *state) destroyFurtherNodes() error {
	for i := range s.MoreNodes {
		dir := s.nodeDir(i + 1)
		further, err := readState(dir)
		if err == nil {
			err = further.destroy()
		}
		if err != nil && !errors.Is(err, ErrNotUp) {
			return err
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}
