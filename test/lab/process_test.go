package lab

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKillSparesAnotherProcessWithTheSameID(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sleep", "3600")
	require.NoError(t, cmd.Start())
	running, err := findProcess(cmd.Process.Pid)
	require.NoError(t, err)

	for _, stale := range []process{
		{PID: running.PID, StartTime: "1", BootID: running.BootID},
		{PID: running.PID, StartTime: running.StartTime, BootID: "an earlier boot"},
	} {
		require.NoError(t, stale.kill())
		require.True(t, running.alive())
	}

	require.NoError(t, running.kill())
	require.False(t, running.alive())
	require.EqualError(t, cmd.Wait(), "signal: killed")
}
