package core_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim/core"
)

type record struct {
	Count   int
	Padding string
}

// The padding grows and shrinks, so that values move about in the file.
func paddingFor(count int) string { return strings.Repeat("x", count*37%500) }

func TestStoreIsSharedAndConsistent(t *testing.T) {
	const writers, updates = 4, 200
	root := t.TempDir()
	require.NoError(t, core.CreateStore(root, "test", record{}))
	open := func() *core.Store[record] {
		store, err := core.OpenStore[record](root, "test")
		require.NoError(t, err)
		return store
	}

	reader := open()
	var wg sync.WaitGroup
	for range writers {
		writer := open()
		wg.Go(func() {
			for range updates {
				assert.NoError(t, writer.Update(func(r *record) error {
					*r = record{Count: r.Count + 1, Padding: paddingFor(r.Count + 1)}
					return nil
				}))
				seen, err := reader.Load()
				assert.NoError(t, err)
				assert.Equal(t, paddingFor(seen.Count), seen.Padding)
			}
		})
	}
	wg.Wait()

	refused := errors.New("refused")
	require.ErrorIs(t, reader.Update(func(r *record) error {
		r.Count = 0
		return refused
	}), refused)
	final, err := reader.Load()
	require.NoError(t, err)
	assert.Equal(t, writers*updates, final.Count)
}
