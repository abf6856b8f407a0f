package integration

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/node/cli"
	"github.com/kerf-dra/kerf/test/rig"
)

func TestCleanupWaitsForTheReplayOfAReleasedVNPU(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	kubeletDir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(kubeletDir, "plugins"), 0o700))
	require.NoError(t, os.Symlink(r.Host.PluginDir, filepath.Join(kubeletDir, "plugins", r.Vendor.Driver)))
	cleanup := func() error {
		cmd := cli.New(r.Vendor)
		cmd.SetOut(io.Discard)
		cmd.SetArgs([]string{"cleanup", "--node-name", rig.NodeName, "--kubelet-dir", kubeletDir, "--cdi-dir", r.CDIDir,
			"--grace-period", "1h", "--host-root", r.Host.Root, "--ascend-driver-root", r.Host.DriverRoot,
			"--proc-root", r.Host.Proc, "--sys-root", r.Host.Sys})
		return cmd.ExecuteContext(r.Ctx)
	}

	claim := r.Claim("a", quarter)
	r.Prepare(claim)
	require.NoError(t, worker.Pause(r.Ctx, r.Host))
	r.Unprepare(claim)
	reboot(t, r)
	require.Regexp(t, "may still make "+quarter+" again; try again in (1h|59m)", cleanup())

	require.NoError(t, r.Replay())
	require.Len(t, r.Carved(), 1)
	require.NoError(t, cleanup())
	r.RequireClean()
}
