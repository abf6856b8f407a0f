package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/controller/model"
	"github.com/kerf-dra/kerf/internal/controller/topology"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/test/rig"
)

// wholeOnly is a rule that leaves out the vNPUs, which would only slow the allocator down.
const wholeOnly = "{profiles: []}"

// convertedLimit returns what a limit of count whole chips asks for in a cluster of these nodes, once it is admitted.
func convertedLimit(t *testing.T, count int, nodes ...*rig.Rig) resourceapi.DeviceClaim {
	t.Helper()
	driver, bare := nodes[0].Vendor.Driver, rig.Request("r", wholeChip, int64(count))
	scene := rig.NewScene(driver)
	scene.Classes[0].Spec.Selectors = bare.Exactly.Selectors
	for i, node := range nodes {
		scene.AddNode(fmt.Sprint("node-", i), node.Slices())
	}
	rules := topology.Rules(t.Context(), &model.View{Cluster: cluster.New(&scene.Snapshot), Drivers: []string{driver}}, nil, nil)
	name, converted := rules.Classes["any"].Templates[strconv.Itoa(count)]
	if !converted {
		return resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{bare}}
	}
	spec, known := topology.ClaimSpec(name)
	require.True(t, known, name)
	// The rig's allocator applies no class's selectors.
	for _, request := range spec.Devices.Requests {
		if request.Exactly != nil {
			request.Exactly.Selectors = slices.Concat(bare.Exactly.Selectors, request.Exactly.Selectors)
		}
		for i, alternative := range request.FirstAvailable {
			request.FirstAvailable[i].Selectors = slices.Concat(bare.Exactly.Selectors, alternative.Selectors)
		}
	}
	return spec.Devices
}

func TestLimitGetsTheBestRingOfA910A(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910a:8", wholeOnly)
	node, two, four := packing.New(r.Inventory.Cards), convertedLimit(t, 2, r), convertedLimit(t, 4, r)
	one := resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{rig.Request("r", wholeChip, 1)}}
	for subset := range 1 << 8 {
		state := newRings(4, func(chip int) bool { return subset>>chip&1 == 1 })
		scheduler := r.SchedulerFor(node.Rank(v1alpha1.Pack, holding(state.held...)))
		state.requireFromBest(t, scheduler.Allocate(state.held, one), 1, 1, 3, 2, 4)
		state.requireFromBest(t, scheduler.Allocate(state.held, two), 2, 2, 4, 3)
		state.requireFromBest(t, scheduler.Allocate(state.held, four), 4, 4)
	}
}

// A server has Huawei's rules in terms of the chips' numbers, apart from any attribute.
type server struct {
	hardware string
	chips    int
	// serves reports whether some count of the chips work together.
	serves func(chips []int, count int) bool
}

// groupSizes returns how many of the chips each group has, the most first.
func groupSizes(chips []int, groupOf func(chip int) int) []int {
	sizes := make([]int, 16)
	for _, chip := range chips {
		sizes[groupOf(chip)]++
	}
	slices.SortFunc(sizes, func(a, b int) int { return b - a })
	return sizes
}

func inOneGroup(chips []int, count, size int) bool {
	return groupSizes(chips, func(chip int) int { return chip / size })[0] >= count
}

func inPairs(chips []int, count int, pairOf func(chip int) int) bool {
	return len(chips) >= count && groupSizes(chips, pairOf)[count/2-1] == 2
}

func neighbours(chip int) int { return chip / 2 }

var servers = []server{
	{"910a:8", 8, func(chips []int, count int) bool {
		return count == 8 && len(chips) == 8 || count != 3 && inOneGroup(chips, count, 4)
	}},
	{"910a:4:hccs=off", 4, func(chips []int, count int) bool { return len(chips) >= count }},
	{"910b2:16", 16, func(chips []int, count int) bool {
		return inOneGroup(chips, count, 8) || count > 8 && count%2 == 0 && inPairs(chips, count, func(chip int) int { return chip % 8 })
	}},
	{"910c:16", 16, func(chips []int, count int) bool { return count%2 == 0 && inPairs(chips, count, neighbours) }},
	{"310p3-duo:8", 8, func(chips []int, count int) bool { return inPairs(chips, count, neighbours) }},
	{"testdata/300i.yaml:8", 8, func(chips []int, count int) bool {
		return inOneGroup(chips, count, 4) || count > 4 && len(chips) >= count
	}},
}

// One claim must get a set that works on each kind of server, whenever the server has one.
func TestLimitGetsASetThatWorksOnEveryServer(t *testing.T) {
	t.Parallel()
	rigs := make([]*rig.Rig, len(servers))
	for i, s := range servers {
		rigs[i] = rig.New(t, s.hardware, wholeOnly)
	}
	random := rand.New(rand.NewPCG(3, 4))
	for _, count := range []int{2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16} {
		claim := convertedLimit(t, count, rigs...)
		for i, s := range servers {
			scheduler := rigs[i].Scheduler()
			for heldCount := range max(s.chips-count, 0) + 1 {
				s.requireServes(t, scheduler, claim, count, random.Perm(s.chips)[heldCount:])
			}
		}
	}
}

func (s server) requireServes(t *testing.T, scheduler *rig.Scheduler, claim resourceapi.DeviceClaim, count int, idle []int) {
	t.Helper()
	var held []string
	for chip := range s.chips {
		if !slices.Contains(idle, chip) {
			held = append(held, fmt.Sprint("npu-", chip))
		}
	}
	var granted []int
	for _, name := range scheduler.Allocate(held, claim) {
		chip, err := strconv.Atoi(strings.TrimPrefix(name, "npu-"))
		require.NoError(t, err)
		granted = append(granted, chip)
	}
	if !s.serves(idle, count) {
		require.Empty(t, granted, "%d of %s beside %v", count, s.hardware, held)
		return
	}
	require.Len(t, granted, count, "of %s beside %v", s.hardware, held)
	require.True(t, s.serves(granted, count), "%v of %s", granted, s.hardware)
}
