package doctor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

const soundHook = "#!/bin/sh\nexit 0\n"

// nodeWithHook returns a node on which the shipped hook is sound, and none is installed.
func nodeWithHook(t *testing.T) (*diagnosis, Vendor) {
	t.Helper()
	d := &diagnosis{Options: Options{HostRoot: "/", HookDir: t.TempDir()}}
	require.NoError(t, os.WriteFile(filepath.Join(d.HookDir, "hook"), []byte(soundHook), 0o755))
	return d, Vendor{Vendor: device.Vendor{Name: "nvidia", Hooks: []string{"hook"}}, Host: device.Host{PluginDir: t.TempDir()}}
}

func TestHooks(t *testing.T) {
	const needsNewerGlibc = "#!/bin/sh\necho 'version GLIBC_2.34 not found' >&2; exit 1\n"
	for name, c := range map[string]struct {
		file, content string
		mode          os.FileMode
		verdict       Verdict
		detail        string
	}{
		"sound":              {"hook", soundHook, 0o755, OK, "runs on the host"},
		"not installed yet":  {"unrelated", "", 0o644, OK, "runs on the host"},
		"glibc is too old":   {"hook", needsNewerGlibc, 0o755, Fail, "GLIBC_2.34 not found.*statically linked"},
		"no loader":          {"hook", "#!/nowhere/ld.so\n", 0o755, Fail, "lacks the program's loader"},
		"not executable":     {"hook", soundHook, 0o644, Fail, "noexec"},
		"deleted under Kerf": {"cards.json", `{"version": 1, "cards": [{"id": "a"}]}`, 0o644, Fail, "restart Kerf"},
	} {
		t.Run(name, func(t *testing.T) {
			d, v := nodeWithHook(t)
			require.NoError(t, os.WriteFile(filepath.Join(v.Host.PluginDir, c.file), []byte(c.content), c.mode))
			d.checkHooks(t.Context(), v)
			requireFinding(t, d, c.verdict, c.detail)
		})
	}
}

func TestMissingShippedHook(t *testing.T) {
	d, v := nodeWithHook(t)
	d.HookDir = t.TempDir()
	d.checkHooks(t.Context(), v)
	requireFinding(t, d, Fail, "--hook-dir")
}

func TestMissingLimitsHookOnlyWarns(t *testing.T) {
	d, v := nodeWithHook(t)
	d.HookDir, v.LimitsHook = t.TempDir(), "hook"
	d.checkHooks(t.Context(), v)
	requireFinding(t, d, Warn, "containers with limits need it")
}

// The hook's interpreter exists where doctor runs, and not in the host's root.
func TestHookRunsInTheHostsRoot(t *testing.T) {
	d, v := nodeWithHook(t)
	d.HostRoot = t.TempDir()
	for _, root := range []string{"/", d.HostRoot} {
		require.NoError(t, durable.WriteFile(filepath.Join(root, v.Host.PluginDir, "hook"), []byte(soundHook), 0o755))
	}
	d.checkHooks(t.Context(), v)
	if os.Geteuid() == 0 {
		requireFinding(t, d, Fail, "lacks the program's loader")
	} else {
		requireFinding(t, d, Fail, "as root")
	}
}

// requireFinding fails unless there is one finding, whose detail matches the pattern.
func requireFinding(t *testing.T, d *diagnosis, verdict Verdict, pattern string) {
	t.Helper()
	require.Len(t, d.findings, 1)
	require.Equal(t, verdict, d.findings[0].Verdict, d.findings[0].Detail)
	require.Regexp(t, pattern, d.findings[0].Detail)
}
