package parallel

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestItemsRunAtOnceAndEveryErrorIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		err := Each([]error{errors.New("slow"), nil, errors.New("quick")}, func(i int, err error) error {
			time.Sleep(time.Duration(3-i) * time.Second)
			return err
		})
		require.EqualError(t, err, "slow\nquick")
		require.Equal(t, 3*time.Second, time.Since(began))
	})
}

func TestNoItemsIsNoError(t *testing.T) {
	require.NoError(t, Each(nil, func(int, int) error { return errors.New("called") }))
}
