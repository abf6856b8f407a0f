package e2e

import (
	"debug/elf"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// The runtime runs the hooks on the host, whose glibc may be old or absent.
func TestHookNeedsNoLibraryOfTheHost(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"nvidia-cdi-hook", "kerf-cdi-hook"} {
		t.Run(name, func(t *testing.T) { requireStatic(t, name) })
	}
}

func requireStatic(t *testing.T, name string) {
	hook, err := elf.Open(bin(name))
	require.NoError(t, err)
	defer hook.Close()
	libraries, err := hook.ImportedLibraries()
	require.NoError(t, err)
	require.Empty(t, libraries)

	withoutLibc := exec.CommandContext(t.Context(), "/"+name, "--version")
	withoutLibc.SysProcAttr = &syscall.SysProcAttr{Chroot: bin("")}
	output, err := withoutLibc.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
