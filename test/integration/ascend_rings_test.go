package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/rig"
)

// rings is a node with two rings of chips, some of which are held.
type rings struct {
	held []string
	// idle has the idle chips of each ring.
	idle [2][]string
}

func newRings(size int, isHeld func(chip int) bool) (r rings) {
	for chip := range 2 * size {
		if name := fmt.Sprint("npu-", chip); isHeld(chip) {
			r.held = append(r.held, name)
		} else {
			r.idle[chip/size] = append(r.idle[chip/size], name)
		}
	}
	return r
}

// requireFromBest checks that count chips were granted, from a ring whose number of idle
// chips is the earliest in preference. If no ring has such a number, none may be granted.
func (r rings) requireFromBest(t *testing.T, granted []string, count int, preference ...int) {
	t.Helper()
	best := slices.IndexFunc(preference, func(idle int) bool { return len(r.idle[0]) == idle || len(r.idle[1]) == idle })
	if best < 0 {
		require.Empty(t, granted, "beside %v", r.held)
		return
	}
	require.Len(t, granted, count, "beside %v", r.held)
	ring := r.idle[0]
	if !slices.Contains(ring, granted[0]) {
		ring = r.idle[1]
	}
	require.Subset(t, ring, granted, "beside %v", r.held)
	require.Len(t, ring, preference[best], "%v beside %v", granted, r.held)
}

// The nodes have their vNPUs too, which makes the allocator slow. So the test tries each pair of counts, and not each subset.
func TestOneChipComesFromTheBestRing(t *testing.T) {
	t.Parallel()
	for hardware, preference := range map[string][]int{"910a:8": {1, 3, 2, 4}, "910b2:16": {1, 2, 3, 4, 5, 6, 7, 8}} {
		r, size, random := rig.New(t, hardware), len(preference), rand.New(rand.NewPCG(1, 2))
		for first := range size + 1 {
			for second := range size + 1 {
				heldInRing, shuffled := []int{first, second}, slices.Concat(random.Perm(size), random.Perm(size))
				state := newRings(size, func(chip int) bool { return shuffled[chip] < heldInRing[chip/size] })
				state.requireFromBest(t, chipsGranted(r, v1alpha1.Pack, holding(state.held...), 1), 1, preference...)
			}
		}
	}
}
