package integration

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/conformance/allocator"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/test/rig"
)

// twinsOfEverything is a rule that gives each device of a GPU a twin.
const twinsOfEverything = `{shares: {profiles: ["*"]}}`

// orderedPool is a node's slices and allocations. The order follows each change, as the publisher's does.
// Its classes select every device, so only a request's own selectors keep it from a twin.
type orderedPool struct {
	t      *testing.T
	order  v1alpha1.Order
	packer *packing.Node
	slices []*resourceapi.ResourceSlice
	claims [][]allocator.Result
}

func newOrderedPool(t *testing.T, r *rig.Rig) *orderedPool {
	return &orderedPool{t: t, order: r.Config.Order(), packer: packing.New(r.Inventory.Cards), slices: r.Slices()}
}

// allocate adds a claim, and returns its devices. It returns nil if the claim does not fit.
func (p *orderedPool) allocate(requests ...resourceapi.DeviceRequest) (devices []string) {
	held := slices.Concat(p.claims...)
	allocated, consumed := sets.New[string](), device.CounterSets{}
	for _, result := range held {
		allocated.Insert(result.Device)
		for name, amount := range result.ConsumedCapacity {
			consumed.Add(device.CounterSets{result.Device: {string(name): amount.Value()}})
		}
	}
	ranking := p.packer.Rank(p.order, packing.Use{Allocated: allocated, Consumed: consumed})
	for _, slice := range p.slices {
		publish.SortDevices(slice.Spec.Devices, ranking)
	}
	results, err := allocator.Results(p.t.Context(), p.slices, held, resourceapi.DeviceClaim{Requests: requests})
	require.NoError(p.t, err)
	if results != nil {
		p.claims = append(p.claims, results)
	}
	for _, result := range results {
		devices = append(devices, result.Device)
	}
	return devices
}

func (p *orderedPool) release(claim int) { p.claims = slices.Delete(p.claims, claim, claim+1) }

func (p *orderedPool) requireGets(want string, request resourceapi.DeviceRequest) {
	p.t.Helper()
	require.Equal(p.t, want, strings.Join(p.allocate(request), " "))
}

func ofType(kind string) string { return "device.attributes[device.driver].type == '" + kind + "'" }

// requestWith returns a request for one device, with amounts written as memory=6Gi.
func requestWith(selector string, amounts ...string) resourceapi.DeviceRequest {
	request := rig.Request("r", selector, 1)
	request.Exactly.Capacity = &resourceapi.CapacityRequirements{Requests: map[resourceapi.QualifiedName]resource.Quantity{}}
	for _, amount := range amounts {
		name, value, _ := strings.Cut(amount, "=")
		request.Exactly.Capacity.Requests[resourceapi.QualifiedName(name)] = resource.MustParse(value)
	}
	return request
}

func requestAll(selector string) resourceapi.DeviceRequest {
	request := rig.Request("r", selector, 0)
	request.Exactly.AllocationMode = resourceapi.DeviceAllocationModeAll
	return request
}

func TestExclusiveClaimsGetTheSameDevicesWithTwinsAsWithout(t *testing.T) {
	t.Parallel()
	whole, partition := ofType("gpu"), ofType("mig")
	claims := [][]resourceapi.DeviceRequest{
		{requestWith(whole)},
		{requestWith(partition)},
		{requestWith(partition, "memory=12Gi")},
		{requestWith(whole, "memory=30Gi")},
		{requestAll(whole)},
		{rig.Request("a", whole, 1), rig.Request("b", partition, 1)},
		// These ignore the type.
		{requestWith("true")},
		{requestWith(rig.Memory("20Gi"))},
		{requestWith(rig.Profile("3g.40gb"))},
		{rig.Request("r", rig.Profile("1g.10gb"), 2)},
		{rig.Request("a", rig.Profile("4g.40gb"), 1), rig.Request("b", rig.Profile("2g.20gb"), 1)},
		{requestWith("'uuid' in device.attributes[device.driver]")},
		{requestWith("device.capacity[device.driver].multiprocessors.compareTo(quantity('40')) >= 0")},
		{requestWith("true", "multiprocessors=20")},
		{requestWith("true", "memory=30Gi")},
	}
	for _, order := range []string{"{order: pack}", "{order: spread}", "{order: fixed}"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			const hardware = "h100-80:2,a30"
			without := newOrderedPool(t, rig.New(t, hardware, order, withoutTwins))
			with := newOrderedPool(t, rig.New(t, hardware, order, twinsOfEverything))
			random, refusals := rand.New(rand.NewPCG(1, 3)), 0
			for range 120 {
				requests := claims[random.IntN(len(claims))]
				want := without.allocate(requests...)
				require.Equal(t, want, with.allocate(requests...), "%v beside %v", requests, without.claims)
				if want == nil {
					refusals++
				}
				for len(with.claims) > 0 && random.IntN(3) == 0 {
					ended := random.IntN(len(with.claims))
					without.release(ended)
					with.release(ended)
				}
			}
			require.InDelta(t, 60, refusals, 50, "the node is neither always full nor never")
		})
	}
}

// The reference page names these exceptions, and the remedy.
func TestWhatTwinsChangeForClaimsThatIgnoreTheType(t *testing.T) {
	t.Parallel()
	with, without := newOrderedPool(t, rig.New(t, "l4:2")), newOrderedPool(t, rig.New(t, "l4:2", withoutTwins))
	without.requireGets("gpu-0 gpu-1", requestAll("true"))
	with.requireGets("", requestAll("true"))
	with.requireGets("gpu-0 gpu-1", requestAll(ofType("gpu")))
	with.release(0)

	with.requireGets("gpu-0-shared", requestWith(ofType("shared-gpu"), "memory=1Gi"))
	with.requireGets("gpu-1", requestWith("true", "memory=8Gi"))
	with.requireGets("", requestWith("true"))
	with.requireGets("", requestWith(ofType("gpu"), "memory=8Gi"))
	with.requireGets("gpu-0-shared", requestWith("true", "memory=8Gi"))
}

func TestGPUMovesBetweenWholePartitionedAndShared(t *testing.T) {
	t.Parallel()
	p := newOrderedPool(t, rig.New(t, "h100-80"))
	uses := map[string]resourceapi.DeviceRequest{
		"gpu-0":                requestWith(ofType("gpu")),
		"gpu-0-mig-3g40gb-9-4": requestWith(rig.Profile("3g.40gb")),
		"gpu-0-shared":         requestWith(ofType("shared-gpu"), "memory=6Gi", "compute=20"),
	}
	for name, request := range uses {
		p.requireGets(name, request)
		for other, request := range uses {
			if other != name {
				p.requireGets("", request)
			}
		}
		p.release(0)
	}

	p.requireGets("gpu-0-shared", uses["gpu-0-shared"])
	p.requireGets("gpu-0-shared", uses["gpu-0-shared"])
	p.release(0)
	p.requireGets("", uses["gpu-0"])
	p.release(0)
	p.requireGets("gpu-0", uses["gpu-0"])
}

func TestPartitionStandsBesideASharedOne(t *testing.T) {
	t.Parallel()
	p := newOrderedPool(t, rig.New(t, "h100-80", twinsOfEverything))
	const twin = "gpu-0-mig-4g40gb-5-0-shared"
	p.requireGets(twin, requestWith(ofType("shared-mig")+" && "+rig.Profile("4g.40gb"), "memory=12Gi"))
	// The twin of a 1g.10gb would do as well, and is still free.
	p.requireGets(twin, requestWith(ofType("shared-mig"), "memory=8Gi"))
	p.requireGets("gpu-0-mig-3g40gb-9-4", requestWith(ofType("mig")+" && "+rig.Profile("3g.40gb")))
	p.requireGets(twin, requestWith(ofType("shared-mig"), "memory=12Gi"))
	p.requireGets("", requestWith(ofType("shared-mig"), "memory=12Gi"))
	p.requireGets("", requestWith(ofType("mig")))
	p.claims = nil
	p.requireGets("gpu-0", requestWith(ofType("gpu")))
}

func TestSharesPackAcrossModels(t *testing.T) {
	t.Parallel()
	p := newOrderedPool(t, rig.New(t, "h100-80,l4:2"))
	share := func(memory string) resourceapi.DeviceRequest {
		return requestWith(ofType("shared-gpu"), "memory="+memory)
	}
	p.requireGets("gpu-0-shared", share("30Gi"))
	p.requireGets("gpu-0-shared", share("2Gi"))
	p.requireGets("gpu-0-shared", share("40Gi"))
	p.requireGets("gpu-1-shared", share("15Gi"))
	p.requireGets("gpu-0-shared", share("2Gi"))
	p.release(2)
	p.requireGets("gpu-1-shared", share("2Gi"))
}

func TestWhatAShareMayAskFor(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		rule, amounts string
		fit           int
	}{
		{"{max: 10}", "", 1},
		{"{max: 10}", "memory=1", 10},
		{"{max: 1}", "memory=1Gi", 1},
		{"{max: 10}", "memory=1Gi shares=5", 2},
		{"{max: 10}", "memory=1Gi compute=33.1", 2},
		{"{max: 10}", "memory=1Gi multiprocessors=1", 0},
		{"{memoryScaling: 2}", "memory=50Gi", 3},
		{"{computeScaling: 3}", "memory=1Gi compute=100", 3},
		{"{computeScaling: 3}", "memory=1Gi compute=101", 0},
	} {
		p := newOrderedPool(t, rig.New(t, "h100-80", "{shares: "+test.rule+"}"))
		for range 11 {
			p.allocate(requestWith(ofType("shared-gpu"), strings.Fields(test.amounts)...))
		}
		require.Len(t, p.claims, test.fit, "%s under %s", test.amounts, test.rule)
	}
}

func TestRulesChooseTheTwins(t *testing.T) {
	t.Parallel()
	for rule, want := range map[string][]string{
		"{shares: {profiles: [4g.*]}}":                         {"gpu-0-mig-4g40gb-5-0-shared", "gpu-0-shared"},
		`{shares: {profiles: ["*"]}, profiles: [4g.40gb]}`:     {"gpu-0-mig-4g40gb-5-0-shared", "gpu-0-shared"},
		`{shares: {profiles: [4g.*]}, migMode: "on"}`:          {"gpu-0-mig-4g40gb-5-0-shared"},
		`{shares: {profiles: [4g.*]}, migMode: "off"}`:         {"gpu-0-shared"},
		`{shares: {profiles: ["*"]}, mode: static}`:            nil,
		`{shares: {profiles: ["*"], enabled: false}}`:          nil,
		`{shares: {profiles: ["*"]}, ignore: true}`:            nil,
		`{shares: {profiles: ["*"], mechanisms: [hami-core]}}`: nil,
	} {
		exclusive := func(name string) bool { return !strings.HasSuffix(name, "-shared") }
		require.ElementsMatch(t, want, slices.DeleteFunc(names(rig.New(t, "h100-80", rule).Devices()), exclusive), rule)
	}
}

func TestTwinRetiresAloneAndAcrossARestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	restartedCatalog(t, r, v1alpha1.Settings{})
	for _, shares := range []v1alpha1.Shares{{Enabled: new(false)}, {Max: new(int64(2))}} {
		waiting := restartedCatalog(t, r, v1alpha1.Settings{Shares: shares}).Snapshot()
		require.Equal(t, map[string][]string{r.Inventory.Cards[0].ID: {"gpu-0-shared"}}, waiting.Retiring)
		require.Equal(t, r.Inventory.Cards, waiting.Cards)
	}
}
