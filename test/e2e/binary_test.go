package e2e

import (
	"debug/elf"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// One use of text/template or net/rpc anywhere makes the linker keep every
// method, which adds half to the program's size.
func TestKerfHasNoUnusedMethods(t *testing.T) {
	t.Parallel()
	program, err := elf.Open(bin("kerf"))
	require.NoError(t, err)
	defer program.Close()
	symbols, err := program.Symbols()
	require.NoError(t, err)
	has := func(name string) bool {
		return slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == name })
	}
	require.True(t, has("k8s.io/api/core/v1.(*Pod).DeepCopyObject"))
	require.False(t, has("k8s.io/api/core/v1.(*Pod).SwaggerDoc"), "to find the cause, link with -dumpdep and look for <ReflectMethod>")
}
