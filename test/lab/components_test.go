package lab

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLaterEnvironmentEntriesWin(t *testing.T) {
	require.Equal(t, []string{"KERF_VX=1", "KERF_V=5"}, lastOfEach([]string{"KERF_V=2", "KERF_VX=1", "KERF_V=5"}))
}
