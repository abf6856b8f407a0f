package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

func hasShares(d *cluster.Device) bool { return len(d.Shares()) > 0 }

// wantsShares reports whether all that the request selects are shares of accelerators.
func (m requestMatch) wantsShares() bool {
	return len(m.candidates) > 0 && !slices.ContainsFunc(m.candidates, func(c candidate) bool { return !c.IsShare() || !c.IsAccelerator() })
}

// sharesAreFragmented reports whether a request for shares lacks nothing but room in one piece.
func (m requestMatch) sharesAreFragmented() bool { return m.twinsHaveEnough() || m.chipsHaveEnough() }

// chipsHaveEnough reports whether partitions leave enough memory, in pieces, for the idle twins of some size.
func (m requestMatch) chipsHaveEnough() bool {
	bySize := map[int64][]*cluster.Device{}
	for _, share := range m.tolerated() {
		if twin := share.ShareOf; !hasShares(twin) {
			size := twin.Chips[0].MemoryOf(twin)
			bySize[size] = append(bySize[size], twin)
		}
	}
	for size, twins := range bySize {
		if usableFreeMemory(twins) >= max(m.count, 1)*size {
			return true
		}
	}
	return false
}

// twinsHaveEnough reports whether the devices that have room for some share have enough left together for the request's.
func (m requestMatch) twinsHaveEnough() bool {
	count, twins, left, least := max(m.count, 1), sets.New[*cluster.Device](), cluster.Amounts{}, cluster.Amounts{}
	for _, share := range m.tolerated() {
		if twins.Has(share.ShareOf) || !share.ShareOf.HasRoom() {
			continue
		}
		twins.Insert(share.ShareOf)
		hasLeft := share.ShareOf.Left()
		for name, amount := range share.Amounts() {
			left[name] += hasLeft[name]
			if known, found := least[name]; !found || amount < known {
				least[name] = amount
			}
		}
	}
	for name, amount := range least {
		if left[name] < count*amount {
			return false
		}
	}
	return int64(len(twins)) >= count
}

// shortage is why a share does not fit on its device.
type shortage struct {
	// kind is the same on all nodes that have the same reason.
	kind string
	// fact names the device or its chip, and has the figures.
	fact string
}

// shortageOf returns the first reason why a share does not fit.
func shortageOf(share *cluster.Device) shortage {
	twin, chip := share.ShareOf, share.Chips[0]
	if !hasShares(twin) {
		isWhole := func(d *cluster.Device) bool { return d.Held() && d.Profile() == cluster.Whole }
		switch i := slices.IndexFunc(chip.Devices, isWhole); {
		case i < 0:
			return shortage{"partitioned", chip.DisplayName() + " is partitioned"}
		case hasShares(chip.Devices[i]):
			return shortage{"shared whole", chip.DisplayName() + " is shared whole"}
		}
		return shortage{"held whole", chip.DisplayName() + " is held whole"}
	}
	wanted, left, name := share.Amounts(), twin.Left(), twin.DisplayName()
	switch {
	case wanted[v1alpha1.CapacityShares] > left[v1alpha1.CapacityShares]:
		return shortage{"no share left", fmt.Sprintf("%s has all of its %d shares taken", name, twin.Total()[v1alpha1.CapacityShares])}
	case wanted[v1alpha1.CapacityMemory] > left[v1alpha1.CapacityMemory]:
		return shortage{"too little memory left", fmt.Sprintf("%s has %s left", name, cluster.FormatExactBytes(left[v1alpha1.CapacityMemory]))}
	case wanted[v1alpha1.CapacityCompute] > left[v1alpha1.CapacityCompute]:
		return shortage{"too little compute left", fmt.Sprintf("%s has %d%% compute left", name, left[v1alpha1.CapacityCompute])}
	}
	return shortage{"too little left", name + " has too little left"}
}

// shortages returns the reasons why some of the request's shares do not fit, each once.
func (m requestMatch) shortages() (kinds, facts []string) {
	allKinds, allFacts := sets.New[string](), sets.New[string]()
	for _, share := range m.tolerated() {
		if !share.Fits() {
			s := shortageOf(share)
			allKinds.Insert(s.kind)
			allFacts.Insert(s.fact)
		}
	}
	return sets.List(allKinds), sets.List(allFacts)
}

// shareShortage says what shares the request needs, and why the node has no room for them.
func (m requestMatch) shareShortage() string {
	needed := "a share"
	if m.count > 1 {
		needed = fmt.Sprintf("%d shares", m.count)
	}
	smallest := slices.MinFunc(m.candidates, func(a, b candidate) int { return cmp.Compare(a.Memory, b.Memory) })
	kinds, _ := m.shortages()
	if len(kinds) == 0 {
		kinds = []string{"too few in service"}
	}
	return fmt.Sprintf("needs %s of %s (%s)", needed, formatAmounts(smallest.Amounts()), strings.Join(kinds, "; "))
}

func formatAmounts(amounts cluster.Amounts) string {
	return cluster.FormatShare(amounts[v1alpha1.CapacityMemory], amounts[v1alpha1.CapacityCompute])
}

// shareNotes says what keeps the requests' shares off each device of a node, and which shared devices keep the other
// requests out. Each sentence starts with a space.
func shareNotes(n *cluster.Node, matches []requestMatch) (notes string) {
	facts, inTheWay := sets.New[string](), sets.New[string]()
	for _, match := range matches {
		if match.wantsShares() {
			_, found := match.shortages()
			facts.Insert(found...)
			continue
		}
		for _, twin := range cluster.FilterDevices(n.Devices, hasShares) {
			if slices.ContainsFunc(match.tolerated(), twin.Overlaps) {
				inTheWay.Insert(twin.DisplayName())
			}
		}
	}
	if len(facts) > 0 {
		notes += " " + firstFew(sets.List(facts)) + "."
	}
	if len(inTheWay) > 0 {
		notes += " Shares are on " + firstFew(sets.List(inTheWay)) + ", and a shared device is free only once its last share has ended."
	}
	return notes
}

// examineOversizedShare finds a request that would select a shareable device of the node if it asked for less.
func (q query) examineOversizedShare(ctx context.Context, n *cluster.Node, request *resourceapi.DeviceRequest) (v verdict, found bool) {
	for _, alternative := range cluster.Alternatives(*request) {
		wanted := alternative.Capacity
		if wanted == nil {
			continue
		}
		alternative.Capacity = nil
		selected, _ := q.Select(ctx, cluster.FilterDevices(n.Devices, (*cluster.Device).Shareable), alternative) // see matchRequest
		if len(selected) == 0 {
			continue
		}
		largest := slices.MaxFunc(selected, func(a, b *cluster.Device) int { return cmp.Compare(a.Memory, b.Memory) })
		for _, name := range slices.Sorted(maps.Keys(wanted.Requests)) {
			offered, has := largest.Capacity[name]
			most := cluster.MostConsumed(offered)
			if !has || most.Cmp(wanted.Requests[name]) >= 0 {
				continue
			}
			detail := fmt.Sprintf("a share can have at most %s of %s", &most, name)
			if name == v1alpha1.CapacityMemory {
				detail = "a share can have at most " + cluster.FormatExactBytes(most.Value())
			}
			memory := wanted.Requests[v1alpha1.CapacityMemory]
			return verdict{cause: TooLarge, detail: detail, shortfall: memory.Value() - largest.Memory, oversizedShare: true}, true
		}
	}
	return verdict{}, false
}
