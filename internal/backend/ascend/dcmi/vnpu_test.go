package dcmi

import (
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"
)

// The chip has no library, so a call that got through would crash.
func TestOnlyTheChipsOwnIDsReachTheLibrary(t *testing.T) {
	chip := Chip{Physical: 1}
	for _, id := range []int{0, 115, 132, destroyAll, unset, -1} {
		require.ErrorContains(t, chip.Destroy(id), "is not the id of a vNPU on chip 1")
		require.ErrorContains(t, chip.Create(id, "vir01", AnyGroup), "is not the id")
	}
	require.Error(t, Chip{Physical: (destroyAll - firstID) / IDsPerChip}.Destroy(destroyAll))
}

func TestMissingFunctionIsNotSupported(t *testing.T) {
	_, err := (&Library{handle: purego.RTLD_DEFAULT}).IndependentDies()
	require.ErrorIs(t, err, NotSupported)
}

func TestNamesEndAtTheFiller(t *testing.T) {
	for field, want := range map[string]string{
		"vir01\x00\xff\xff": "vir01", "vir01\xff\xff": "vir01", "\xff\xff": "", "vir10_3c_16g_nmx": "vir10_3c_16g_nmx",
	} {
		require.Equal(t, want, text([]byte(field)))
	}
}
