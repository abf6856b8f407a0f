package lab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestEveryProgramIsPinned(t *testing.T) {
	root, err := Checkout()
	require.NoError(t, err)
	pins, err := os.ReadFile(filepath.Join(root, programsModule, "go.mod"))
	require.NoError(t, err)
	for _, pkg := range programPackages {
		require.Contains(t, string(pins), "\t"+pkg+"\n")
	}
}

func pin(t *testing.T, cache, requirements string) *Programs {
	t.Helper()
	module := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(module, "go.mod"), []byte("require (\n"+requirements+"\n)\n"), 0o644))
	programs, err := pinnedPrograms(module, cache)
	require.NoError(t, err)
	return programs
}

func TestCacheFollowsThePinsAndNotTheCheckout(t *testing.T) {
	const pins = "k8s.io/kubernetes v1.37.2\ngithub.com/opencontainers/runc v1.5."
	programs := pin(t, "/cache", pins+"3")
	require.Regexp(t, `^/cache/v1\.37\.2-`, programs.Dir)
	require.Contains(t, strings.Join(programs.flags, " "), "k8s.io/component-base/version.gitVersion=v1.37.2")
	require.Equal(t, programs.Dir, pin(t, "/cache", pins+"3").Dir)
	require.NotEqual(t, programs.Dir, pin(t, "/cache", pins+"4").Dir)
}

func TestConcurrentBuildersBuildEachProgramOnce(t *testing.T) {
	// A stand-in for go, which logs the package and creates the output.
	tools := t.TempDir()
	script := "#!/bin/sh\nwhile [ \"$1\" != -o ]; do shift; done\necho \"$3\" >>built\n: >\"$2\"\n"
	require.NoError(t, os.WriteFile(filepath.Join(tools, "go"), []byte(script), 0o755))
	t.Setenv("PATH", tools)
	programs := pin(t, filepath.Join(t.TempDir(), "with space"), "k8s.io/kubernetes v1.37.2")

	var builders errgroup.Group
	for range 4 {
		builders.Go(func() error { return programs.Build(t.Context(), nil, []Program{etcdProgram, kubectlProgram}) })
	}
	require.NoError(t, builders.Wait())

	built, err := os.ReadFile(filepath.Join(programs.module, "built"))
	require.NoError(t, err)
	require.Equal(t, []string{programPackages[etcdProgram], programPackages[kubectlProgram]}, strings.Fields(string(built)))
	require.Equal(t, []Program{kubeletProgram}, programs.missing([]Program{etcdProgram, kubectlProgram, kubeletProgram}))
}
