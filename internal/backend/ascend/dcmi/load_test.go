package dcmi

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACodeIsNoPower(t *testing.T) {
	power, err := milliwatts(725, nil)
	require.NoError(t, err)
	require.EqualValues(t, 72500, power)

	for _, code := range []int32{-1, 0x7ffd, 0x7fff} {
		_, err := milliwatts(code, nil)
		require.ErrorIs(t, err, ErrNoFigure, "%#x", code)
	}
}
