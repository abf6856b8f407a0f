package rig

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// ownMountsVariable is set for a test that OwnMounts has started again.
const ownMountsVariable = "KERF_RIG_OWN_MOUNTS"

// OwnMounts reports whether a top-level test may mount things. If not, it has
// run the test again in a mount namespace of its own, and the caller returns.
func OwnMounts(t *testing.T) bool {
	t.Helper()
	if os.Getenv(ownMountsVariable) != "" {
		return true
	}
	if os.Geteuid() != 0 && os.Getenv("CI") != "true" {
		t.Skip("Left out: mounting needs root.")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), ownMountsVariable+"=true")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}
