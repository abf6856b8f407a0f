package lab

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// CacheEnv names the variable that moves the cache of programs.
const CacheEnv = "KERF_LAB_CACHE"

// A Program is a third party's executable that the lab builds from source.
type Program string

const (
	apiServerProgram         Program = "kube-apiserver"
	containerdProgram        Program = "containerd"
	controllerManagerProgram Program = "kube-controller-manager"
	etcdProgram              Program = "etcd"
	helmProgram              Program = "helm"
	kubectlProgram           Program = "kubectl"
	kubeletProgram           Program = "kubelet"
	schedulerProgram         Program = "kube-scheduler"
)

var programPackages = map[Program]string{
	apiServerProgram:          "k8s.io/kubernetes/cmd/kube-apiserver",
	controllerManagerProgram:  "k8s.io/kubernetes/cmd/kube-controller-manager",
	schedulerProgram:          "k8s.io/kubernetes/cmd/kube-scheduler",
	kubectlProgram:            "k8s.io/kubernetes/cmd/kubectl",
	kubeletProgram:            "k8s.io/kubernetes/cmd/kubelet",
	etcdProgram:               "go.etcd.io/etcd/server/v3",
	helmProgram:               "helm.sh/helm/v4/cmd/helm",
	containerdProgram:         "github.com/containerd/containerd/v2/cmd/containerd",
	"containerd-shim-runc-v2": "github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2",
	"runc":                    "github.com/opencontainers/runc",
	"host-local":              "github.com/containernetworking/plugins/plugins/ipam/host-local",
	"loopback":                "github.com/containernetworking/plugins/plugins/main/loopback",
	"ptp":                     "github.com/containernetworking/plugins/plugins/main/ptp",
}

var kubernetesRequirement = regexp.MustCompile(`(?m)^\s*k8s\.io/kubernetes (v(\d+)\.(\d+)\S*)`)

// AllPrograms lists what a full lab runs.
func AllPrograms() []Program { return slices.Sorted(maps.Keys(programPackages)) }

func controlPlanePrograms() []Program {
	return []Program{etcdProgram, apiServerProgram, kubectlProgram}
}

// Programs is the cache of the programs that this checkout pins.
type Programs struct {
	// Dir is named after the versions and flags, so checkouts can share it.
	Dir string

	module string
	flags  []string
}

// CacheDir returns the directory that holds the lab's programs, of all versions.
func CacheDir() (string, error) {
	if dir := os.Getenv(CacheEnv); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w: set %s", err, CacheEnv)
	}
	return filepath.Join(dir, "kerf-lab"), nil
}

// FindPrograms locates the cache, and builds nothing.
func FindPrograms() (*Programs, error) {
	root, err := Checkout()
	if err != nil {
		return nil, err
	}
	cache, err := CacheDir()
	if err != nil {
		return nil, err
	}
	p, err := pinnedPrograms(filepath.Join(root, programsModule), cache)
	if err != nil {
		return nil, err
	}
	// Under sudo, use what the user has built: root seldom has Go on its PATH.
	if caller, err := user.Lookup(os.Getenv("SUDO_USER")); err == nil && os.Getenv(CacheEnv) == "" {
		theirs := *p
		theirs.Dir = filepath.Join(caller.HomeDir, ".cache", "kerf-lab", filepath.Base(p.Dir))
		if len(theirs.missing(AllPrograms())) == 0 {
			return &theirs, nil
		}
	}
	return p, nil
}

func pinnedPrograms(module, cache string) (*Programs, error) {
	pins, err := os.ReadFile(filepath.Join(module, "go.mod"))
	if err != nil {
		return nil, err
	}
	match := kubernetesRequirement.FindStringSubmatch(string(pins))
	if match == nil {
		return nil, fmt.Errorf("the module in %s does not require k8s.io/kubernetes", module)
	}
	version, major, minor := match[1], match[2], match[3]

	// Kubernetes derives its feature set from the version stamped into it.
	ldflags := "-ldflags=-s -w"
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		ldflags += fmt.Sprintf(" -X %[1]s.gitVersion=%s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s", pkg, version, major, minor)
	}
	flags := []string{"-buildvcs=false", "-gcflags=all=-dwarf=false", "-tags=no_btrfs,no_devmapper,no_zfs", ldflags}
	key := sha256.Sum256(fmt.Append(pins, flags, runtime.GOARCH))
	return &Programs{Dir: filepath.Join(cache, fmt.Sprintf("%s-%x", version, key[:6])), module: module, flags: flags}, nil
}

// Cache returns the value of CacheEnv by which another user finds these programs.
func (p *Programs) Cache() string { return filepath.Dir(p.Dir) }

// Build builds those of the programs that the cache lacks. Several processes
// may call it at once, and an interrupted build resumes.
func (p *Programs) Build(ctx context.Context, progress io.Writer, programs []Program) error {
	if len(p.missing(programs)) == 0 {
		return nil
	}
	if _, err := exec.LookPath("go"); err != nil {
		return fmt.Errorf("the cluster's programs are not built yet, and %w: run `kerf-lab build` as a user who has Go", err)
	}
	if err := os.MkdirAll(p.Dir, 0o755); err != nil {
		return err
	}
	waiting := func() { report(progress, "Waiting for another process that is building in %s", p.Dir) }
	return withLock(ctx, p.Dir, waiting, func() error {
		missing := p.missing(programs)
		if len(missing) > 0 {
			report(progress, "Building the cluster's programs into %s\nThis happens once, and takes about 15 minutes on two cores.", p.Dir)
		}
		for i, program := range missing {
			label := fmt.Sprintf("[%d/%d] %s", i+1, len(missing), program)
			if err := withHeartbeat(progress, label, func() error { return p.build(ctx, program) }); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *Programs) missing(programs []Program) []Program {
	return slices.DeleteFunc(slices.Clone(programs), func(program Program) bool {
		_, err := os.Stat(filepath.Join(p.Dir, string(program)))
		return err == nil
	})
}

func (p *Programs) build(ctx context.Context, program Program) error {
	final := filepath.Join(p.Dir, string(program))
	partial := final + ".partial"
	// Go refuses to overwrite what a killed build left half written.
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"build"}, p.flags, []string{"-o", partial, programPackages[program]})...)
	cmd.Dir = p.module
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1", "GOWORK=off")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	if output, err := cmd.CombinedOutput(); err != nil {
		return errors.Join(context.Cause(ctx), fmt.Errorf("build %s: %w\n%s", program, err, strings.TrimSpace(string(output))))
	}
	return os.Rename(partial, final)
}

// withHeartbeat shows that a long, silent step is still going.
func withHeartbeat(progress io.Writer, label string, step func() error) error {
	report(progress, "%s", label)
	done := make(chan error, 1)
	go func() { done <- step() }()
	start := time.Now()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(30 * time.Second):
			report(progress, "%s (%v)", label, time.Since(start).Round(time.Second))
		}
	}
}
