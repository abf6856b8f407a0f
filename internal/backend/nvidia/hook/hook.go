// Package hook is kerf-cdi-hook, which the container runtime runs on the host before it starts a container
// whose GPUs have limits. The hook sets the limits that belong to the container's cgroup, and keeps the
// container from starting if any of its limits would not hold.
//
// The hook is linked statically, since the host's C library may be old or absent. It therefore cannot load NVML.
package hook

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kerf-dra/kerf/internal/backend/nvidia/mps"
)

// Name is the name of the hook's program.
const Name = "kerf-cdi-hook"

// Limits are those of one device, and the hook's only argument. CDI files outlast
// an upgrade, so the hook must be able to read the Limits of earlier releases.
type Limits struct {
	Device string      `json:"device"`
	Cgroup CgroupLimit `json:"cgroup,omitzero"`
	// Env are the container's variables that carry limits.
	Env []string `json:"env,omitempty"`
	MPS Daemon   `json:"mps,omitzero"`
}

// Daemon is the MPS daemon that a container must find.
type Daemon struct {
	Dir mps.Dir `json:"dir"`
	ID  string  `json:"id"`
}

// Args returns the hook's command line.
func (l Limits) Args() ([]string, error) {
	argument, err := json.Marshal(l)
	return []string{Name, string(argument)}, err
}

// Run applies one device's Limits to the container whose OCI state it reads. proc is where procfs is mounted.
func Run(ctx context.Context, argument string, input io.Reader, proc string) error {
	var own Limits
	if err := json.Unmarshal([]byte(argument), &own); err != nil {
		return fmt.Errorf("read the limits in the argument: %w", err)
	}
	var state specs.State
	if err := json.NewDecoder(input).Decode(&state); err != nil {
		return fmt.Errorf("read the container's state from standard input: %w", err)
	}
	all, err := readLimits(state.Bundle)
	if err != nil {
		return fmt.Errorf("read the container's spec: %w", err)
	}
	if err := own.checkCompatible(all); err != nil {
		return err
	}
	// A client that finds no daemon would run without limits.
	if own.MPS.ID != "" {
		if err := own.MPS.Dir.AwaitReachable(ctx, own.MPS.ID); err != nil {
			return fmt.Errorf("%s: %w", own.Device, err)
		}
	}
	if own.Cgroup.GPU != "" {
		if err := own.Cgroup.addUp(all).apply(ctx, proc, state.Pid); err != nil {
			return fmt.Errorf("limit the memory of %s: %w", own.Device, err)
		}
	}
	return nil
}

// readLimits returns the limits of all the container's devices, whichever claim they come from.
func readLimits(bundle string) (all []Limits, err error) {
	data, err := os.ReadFile(filepath.Join(bundle, "config.json"))
	if err != nil {
		return nil, err
	}
	var spec struct {
		Hooks specs.Hooks `json:"hooks"`
	}
	if err := json.Unmarshal(data, &spec); err != nil {
		return nil, err
	}
	for _, hook := range spec.Hooks.CreateRuntime {
		if len(hook.Args) != 2 || hook.Args[0] != Name {
			continue
		}
		var limits Limits
		if err := json.Unmarshal([]byte(hook.Args[1]), &limits); err != nil {
			return nil, err
		}
		all = append(all, limits)
	}
	return all, nil
}

// checkCompatible fails if another device needs another environment or daemon. A container has only one of each.
func (l Limits) checkCompatible(all []Limits) error {
	for _, other := range all {
		if other.MPS != l.MPS || !slices.Equal(other.Env, l.Env) {
			return fmt.Errorf("one container cannot have the limits of both %s and %s, because MPS and HAMi-core take one set of "+
				"limits from its environment; ask for its GPUs in one request with a count, or give each request its own container",
				l.Device, other.Device)
		}
	}
	return nil
}
