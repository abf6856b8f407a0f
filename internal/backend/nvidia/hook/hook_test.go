package hook

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/backend/nvidia/mps"
)

// container is a bundle, a procfs and an nvidia-smi in one directory.
type container struct {
	t   *testing.T
	dir string
}

func newContainer(t *testing.T) container {
	c := container{t, t.TempDir()}
	c.write("7/cgroup", "1:cpu:/other\n0::/kubepods/pod/main\n")
	c.write("smi", "#!/bin/sh\necho \"$*\" >>\"${0%/*}/calls\"\n")
	return c
}

func (c container) write(name, content string) {
	path := filepath.Join(c.dir, name)
	require.NoError(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(c.t, os.WriteFile(path, []byte(content), 0o755))
}

func (c container) share(gpu string, mib int64) Limits {
	limit := CgroupLimit{GPU: gpu, MemoryMiB: mib, TotalMiB: 1000, Root: "/cgroup", SMI: filepath.Join(c.dir, "smi")}
	return Limits{Device: gpu + "-shared", Cgroup: limit}
}

// start runs the hooks of these devices as a runtime would.
func (c container) start(devices ...Limits) error {
	hooks := []specs.Hook{{Args: []string{"another-hook", "argument"}}}
	for _, limits := range devices {
		args, err := limits.Args()
		require.NoError(c.t, err)
		hooks = append(hooks, specs.Hook{Args: args})
	}
	spec, err := json.Marshal(specs.Spec{Hooks: &specs.Hooks{CreateRuntime: hooks}})
	require.NoError(c.t, err)
	c.write("config.json", string(spec))
	for _, hook := range hooks[1:] {
		if err := c.run(hook.Args[1]); err != nil {
			return err
		}
	}
	return nil
}

func (c container) run(argument string) error {
	return Run(c.t.Context(), argument, strings.NewReader(fmt.Sprintf(`{"pid": 7, "bundle": %q}`, c.dir)), c.dir)
}

func TestEachGPUGetsTheSumOfItsShares(t *testing.T) {
	c := newContainer(t)
	require.NoError(t, c.start(c.share("a", 100), c.share("b", 300), c.share("a", 50), c.share("c", 2000)))
	calls, err := os.ReadFile(filepath.Join(c.dir, "calls"))
	require.NoError(t, err)
	const call = "memory-limits -i %s -n /cgroup/kubepods/pod/main --soft-limit 0 --hard-limit %d\n"
	require.Equal(t, fmt.Sprintf(call+call+call+call, "a", 150, "b", 300, "a", 150, "c", 1000), string(calls))
}

func TestContainerDoesNotStartWithoutItsLimits(t *testing.T) {
	for _, cgroups := range []string{"1:cpu:/pod\n", "0::/\n", "0::/../other\n"} {
		c := newContainer(t)
		c.write("7/cgroup", cgroups)
		require.ErrorContains(t, c.start(c.share("a", 100)), "no cgroup of its own")
	}

	c := newContainer(t)
	require.ErrorContains(t, c.run(`{"device": "a"}`), "read the container's spec")
	c.write("smi", "#!/bin/sh\necho Not Supported; exit 3\n")
	require.ErrorContains(t, c.start(c.share("a", 100)), "exit status 3: Not Supported")
	require.ErrorIs(t, c.start(Limits{MPS: Daemon{Dir: "/nonexistent", ID: "d"}}), mps.ErrNoSupervisor)
}

func TestDevicesMustAgreeOnTheEnvironment(t *testing.T) {
	c := newContainer(t)
	small, large := []string{"LIMIT=1"}, []string{"LIMIT=2"}
	require.NoError(t, c.start(Limits{Device: "a", Env: small}, Limits{Device: "b", Env: small}))
	require.ErrorContains(t, c.start(Limits{Device: "a", Env: small}, Limits{Device: "b", Env: large}), "limits of both a and b")
	require.ErrorContains(t, c.start(Limits{Device: "a", MPS: Daemon{ID: "1"}}, Limits{Device: "b", MPS: Daemon{ID: "2"}}), "both a and b")
}
