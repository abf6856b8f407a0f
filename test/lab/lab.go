// Package lab runs a real Kubernetes cluster over simulated hardware.
//
// The cluster lives in Linux namespaces of its own, under one first process
// that starts and stops its components. Ending that process ends everything,
// mounts and network included, so the host keeps only the lab's directory and
// its cgroups, which Down removes. Each further node has namespaces and a first
// process of its own, which ends with that of the first node.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kerf-dra/kerf/test/sim"
)

const (
	// NodeName is the name of the cluster's first node, which also runs the control plane.
	NodeName = "kerf-lab"
	// KubeletDir is the kubelet's directory inside the lab.
	KubeletDir = "/var/lib/kubelet"
	// CDIDir is where the lab's containerd looks for CDI files.
	CDIDir = "/var/run/cdi"
)

var (
	// ErrNeedsRoot is returned to callers that are not root.
	ErrNeedsRoot = errors.New("the lab's cluster needs root, to create namespaces and run containers: try again with sudo")
	// ErrNotUp is returned when a directory holds no running lab.
	ErrNotUp = errors.New("no lab is up")
	// ErrAlreadyUp is returned by Up when the directory holds a running lab.
	ErrAlreadyUp = errors.New("a lab is already up")
)

// Options describe a lab.
type Options struct {
	// Dir holds the lab's logs, credentials and simulated hardware. It must
	// be absent, empty, or left by an earlier lab.
	Dir string `json:"dir"`
	// Hardware is what sim.New takes, such as "h100-80:2,l4". The default is "none".
	Hardware string `json:"hardware"`
	// MoreNodes has the hardware of each node after the first. Lab.On reaches them.
	MoreNodes []string `json:"moreNodes,omitempty"`
	// BinDir holds what `make build` builds. The default is the checkout's bin.
	BinDir string `json:"binDir"`
	// ControlPlaneOnly runs just etcd and the API server. A bare Node object
	// stands in for the kubelet's.
	ControlPlaneOnly bool `json:"controlPlaneOnly,omitempty"`
	// SchedulerConfig is the text of a KubeSchedulerConfiguration, without
	// clientConnection. A control plane has no scheduler until Start(ctx, Scheduler).
	SchedulerConfig string `json:"schedulerConfig,omitempty"`
	// NoDriver leaves Kerf stopped until Start(ctx, Driver).
	NoDriver bool `json:"noDriver,omitempty"`
	// Controller runs kerf-controller, as the chart does by default.
	Controller bool `json:"controller,omitempty"`
	// FeatureGates are set on every Kubernetes component.
	FeatureGates map[string]bool `json:"featureGates,omitempty"`
	// DriverEnv holds NAME=value entries that add to or override Kerf's environment.
	DriverEnv []string `json:"driverEnv,omitempty"`
	// DriverConfig is the path of Kerf's configuration file, if any.
	DriverConfig string `json:"driverConfig,omitempty"`
	// Progress receives a line for each step. It may be nil.
	Progress io.Writer `json:"-"`
}

// A Lab is a running cluster. What concerns one node concerns the first, unless
// the Lab comes from On.
type Lab struct {
	state  state
	node   *sim.Node
	config *rest.Config
	client kubernetes.Interface
	// lifeline is the first process's standard input. Unless the lab is
	// detached, that process exits when the pipe closes, so a test that
	// crashes leaves no cluster running.
	lifeline io.WriteCloser
	// further are the nodes after the first, as Up made them.
	further []*Lab
}

// Open connects to the lab that is running in dir.
func Open(dir string) (*Lab, error) {
	if os.Geteuid() != 0 {
		return nil, ErrNeedsRoot
	}
	s, err := readState(dir)
	if err != nil {
		return nil, err
	}
	if !s.Init.alive() {
		return nil, fmt.Errorf("%w in %s: the last one was killed; `kerf-lab up` replaces it and `kerf-lab down` clears it away", ErrNotUp, dir)
	}
	l := &Lab{state: s}
	if s.hasHardware() {
		if l.node, err = sim.Open(s.path(hardwareDir)); err != nil {
			return nil, err
		}
	}
	if err := l.connect(); err != nil {
		return nil, err
	}
	return l, nil
}

// Detach lets the lab outlive this process.
func (l *Lab) Detach(ctx context.Context) error {
	first, err := l.On(NodeName)
	if err != nil {
		return err
	}
	return first.call(ctx, "Detach", struct{}{}, &struct{}{})
}

// Client returns an administrator's client that works from outside the lab.
func (l *Lab) Client() kubernetes.Interface { return l.client }

// RESTConfig returns a copy of the configuration behind Client.
func (l *Lab) RESTConfig() *rest.Config { return rest.CopyConfig(l.config) }

// Kubeconfig returns the path of an administrator's kubeconfig. The file can
// be read anywhere, but its server is reachable only on the lab's network.
func (l *Lab) Kubeconfig() string { return l.state.path(configDir, adminKubeconfig) }

// Node returns the simulated hardware. It is nil for a control plane that was
// started without any.
func (l *Lab) Node() *sim.Node { return l.node }

// Path returns the name by which an absolute path inside the lab can be
// reached from outside.
func (l *Lab) Path(inside string) string { return l.state.inside(inside) }

func (s *state) inside(path string) string {
	// The kernel would resolve this absolute symlink against the caller's root.
	if after, ok := strings.CutPrefix(path+"/", "/var/run/"); ok {
		path = "/run/" + after
	}
	return filepath.Join(s.Init.procPath("root"), path)
}
