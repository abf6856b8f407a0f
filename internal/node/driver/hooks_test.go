package driver

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

// A --hook-dir that was set up for a release without shares has no hook for limits.
func TestOnlyTheLimitsHookMayBeMissing(t *testing.T) {
	vendor := device.Vendor{Hooks: []string{"limits", "hook"}, LimitsHook: "limits"}
	d := &Driver{options: Options{Vendor: vendor, HookDir: t.TempDir(), Host: device.Host{PluginDir: t.TempDir()}}}
	require.ErrorContains(t, d.installHooks(t.Context()), "put hook beside kerf")

	for _, name := range []string{"hook", "limits"} {
		require.NoError(t, os.WriteFile(filepath.Join(d.options.HookDir, name), nil, 0o755))
		require.NoError(t, d.installHooks(t.Context()))
		require.FileExists(t, filepath.Join(d.options.Host.PluginDir, name))
	}
}
