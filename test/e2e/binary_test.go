package e2e

import (
	"debug/elf"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// The runtime runs the hook on the host, whose glibc may be old or absent.
func TestHookNeedsNoLibraryOfTheHost(t *testing.T) {
	t.Parallel()
	hook, err := elf.Open(bin("nvidia-cdi-hook"))
	require.NoError(t, err)
	defer hook.Close()
	libraries, err := hook.ImportedLibraries()
	require.NoError(t, err)
	require.Empty(t, libraries)

	withoutLibc := exec.CommandContext(t.Context(), "/nvidia-cdi-hook", "--version")
	withoutLibc.SysProcAttr = &syscall.SysProcAttr{Chroot: bin("")}
	output, err := withoutLibc.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
