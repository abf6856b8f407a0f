package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/packing"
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

// chipsOfOneRing asks for chips of one ring, and prefers rings by their groupFree.
func chipsOfOneRing(count int64, preference ...int) resourceapi.DeviceClaim {
	request := resourceapi.DeviceRequest{Name: "r"}
	for _, idle := range preference {
		exactly := rig.Request("", fmt.Sprintf("%s && device.attributes[device.driver].groupFree == %d", wholeChip, idle), count).Exactly
		request.FirstAvailable = append(request.FirstAvailable, resourceapi.DeviceSubRequest{
			Name: fmt.Sprint("idle-", idle), DeviceClassName: exactly.DeviceClassName,
			AllocationMode: exactly.AllocationMode, Count: count, Selectors: exactly.Selectors,
		})
	}
	return resourceapi.DeviceClaim{
		Requests:    []resourceapi.DeviceRequest{request},
		Constraints: []resourceapi.DeviceConstraint{{MatchAttribute: new(resourceapi.FullyQualifiedName("npu.huawei.com/hccsGroup"))}},
	}
}

func Test910AFollowsHuaweisOrderOfRings(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910a:8")
	node := packing.New(r.Inventory.Cards)
	for subset := range 1 << 8 {
		state := newRings(4, func(chip int) bool { return subset>>chip&1 == 1 })
		scheduler := r.SchedulerFor(node.Rank(v1alpha1.Pack, holding(state.held...)))
		oneChip := resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{rig.Request("r", wholeChip, 1)}}
		state.requireFromBest(t, scheduler.Allocate(state.held, oneChip), 1, 1, 3, 2, 4)
		state.requireFromBest(t, scheduler.Allocate(state.held, chipsOfOneRing(2, 2, 4, 3)), 2, 2, 4, 3)
	}
}

func TestBox16FillsTheRingWithTheFewestIdleChips(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b2:16")
	random := rand.New(rand.NewPCG(1, 2))
	for first := range 9 {
		for second := range 9 {
			heldInRing, shuffled := []int{first, second}, slices.Concat(random.Perm(8), random.Perm(8))
			state := newRings(8, func(chip int) bool { return shuffled[chip] < heldInRing[chip/8] })
			state.requireFromBest(t, chipsGranted(r, v1alpha1.Pack, holding(state.held...), 1), 1, 1, 2, 3, 4, 5, 6, 7, 8)
		}
	}
}
