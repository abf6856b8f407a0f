package defrag

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/fit"
)

// Where many sets of victims would do, proving that one is the best takes far longer than finding it.
// So the search on one node gets stepsToFind for a first set, and stepsToImprove from then on.
const (
	stepsToFind    = 1_000_000
	stepsToImprove = 100_000
)

// victimSearch is a branch-and-bound search for the victims on one node. It chooses devices, and wherever something is
// short, tries in turn each of the pods of which one must go. Like search, its methods call `then` for the rest of the
// search and undo their choice afterwards, but it works on its own copy of the counters.
type victimSearch struct {
	*roomRequest
	parent *search
	node   *cluster.Node
	// eligible are the pods that may be victims.
	eligible sets.Set[*cluster.Pod]
	// users has, for each held device that evictions can free, the pods that must all go for that.
	users map[*cluster.Device][]*cluster.Pod
	// freeable are the keys of users, the least harmful to free first.
	freeable []*cluster.Device

	stepsLeft int
	free      cluster.Counters
	victims   []*cluster.Pod
	gone      sets.Set[*cluster.Pod]
	harm      harm
	// kept and spared are what earlier branches have tried to remove. Later branches leave them, so no set is tried twice.
	kept   sets.Set[*cluster.Device]
	spared sets.Set[*cluster.Pod]
	best   *preemption
}

func newVictimSearch(r *roomRequest, parent *search, n *cluster.Node, eligible []*cluster.Pod) *victimSearch {
	v := &victimSearch{
		roomRequest: r, parent: parent, node: n, eligible: sets.New(eligible...), users: map[*cluster.Device][]*cluster.Pod{},
		free: slices.Clone(n.FreeCounters), gone: sets.New[*cluster.Pod](),
		kept: sets.New[*cluster.Device](), spared: sets.New[*cluster.Pod](),
	}
	for _, d := range n.HeldDevices() {
		switch users, freeable := v.usersOf(d); {
		case freeable && len(users) == 0:
			v.free.Release(d)
		case freeable:
			v.users[d], v.freeable = users, append(v.freeable, d)
		}
	}
	slices.SortStableFunc(v.freeable, func(a, b *cluster.Device) int { return v.harmOf(v.users[a]).compare(v.harmOf(v.users[b])) })
	return v
}

// usersOf returns the pods that must go for a held device to be free, and whether they all may.
func (v *victimSearch) usersOf(held *cluster.Device) (users []*cluster.Pod, freeable bool) {
	for _, claim := range held.Holders {
		if claim.Phase() == cluster.Releasing {
			continue
		}
		if obstacle := keptClaimObstacle(claim); obstacle != "" {
			v.parent.obstacles.Insert(obstacle)
			return nil, false
		}
		for _, pod := range claim.Pods {
			if pod.Active() && !slices.Contains(users, pod) {
				users = append(users, pod)
			}
		}
	}
	return users, v.eligible.HasAll(users...)
}

func (v *victimSearch) harmOf(victims []*cluster.Pod) (h harm) {
	for _, victim := range victims {
		h = h.with(victim, v.policy.Now)
	}
	return h
}

// claimsFreedBy returns the node's claims that end with the victims.
func (v *victimSearch) claimsFreedBy(victims []*cluster.Pod) []*cluster.Claim {
	stays := func(pod *cluster.Pod) bool { return pod.Active() && !slices.Contains(victims, pod) }
	return slices.DeleteFunc(v.node.Claims(), func(claim *cluster.Claim) bool {
		return keptClaimObstacle(claim) != "" || slices.ContainsFunc(claim.Pods, stays)
	})
}

// run returns the least harmful preemption that it finds, or nil. The preemption has no needless victim.
func (v *victimSearch) run(variants []variant) *preemption {
	if conflict := v.fit.Check(v.demand.Pod, v.node, fit.Change{Gone: v.eligible}); conflict != nil && !conflict.LacksPeer {
		v.parent.obstacles.Insert(describeConflict(v.demand.Pod, v.node, conflict))
		return nil
	}
	v.stepsLeft = stepsToFind
	for _, wanted := range variants {
		v.chooseDevices(v.narrow(wanted), nil, 0)
	}
	if v.stepsLeft > 0 {
		return v.best
	}
	if v.best == nil {
		v.parent.abandonedNode = true
		return nil
	}
	// The search was cut short, so some victim may be needless. The most important are reprieved first.
	victims := slices.SortedStableFunc(slices.Values(v.best.victims), func(a, b *cluster.Pod) int {
		return v.harmOf([]*cluster.Pod{b}).compare(v.harmOf([]*cluster.Pod{a}))
	})
	for _, victim := range victims {
		v.reprieve(victim, variants)
	}
	return v.best
}

// reprieve takes a victim out of the best preemption, if the pod fits without its eviction.
func (v *victimSearch) reprieve(victim *cluster.Pod, variants []variant) {
	others := slices.DeleteFunc(slices.Clone(v.best.victims), func(other *cluster.Pod) bool { return other == victim })
	if len(others) == len(v.best.victims) {
		return
	}
	v.stepsLeft, v.eligible = stepsToImprove, sets.New(others...)
	v.evict(others, func() {
		for _, wanted := range variants {
			v.chooseDevices(v.narrow(wanted), nil, 0)
		}
	})
}

// narrow keeps the candidates that would fit if every eligible pod went, and puts first those that are the cheapest to free.
func (v *victimSearch) narrow(wanted variant) variant {
	utmost := slices.Clone(v.free)
	for _, held := range v.freeable {
		if !v.freed(held) && v.eligible.HasAll(v.users[held]...) {
			utmost.Release(held)
		}
	}
	narrowed := slices.Clone(wanted)
	for i, needed := range wanted {
		if needed.continuesRequest {
			narrowed[i].candidates = narrowed[i-1].candidates
			continue
		}
		candidates, cost := cluster.FilterDevices(needed.candidates, utmost.Fits), map[*cluster.Device]harm{}
		for _, d := range candidates {
			if short := v.inTheWay(d); len(short) > 0 {
				cost[d] = v.harmOf(v.users[short[0]])
			}
		}
		slices.SortStableFunc(candidates, func(a, b *cluster.Device) int { return cost[a].compare(cost[b]) })
		narrowed[i].candidates = candidates
	}
	return narrowed
}

func (v *victimSearch) spend(steps int) {
	v.stepsLeft -= steps
	v.parent.stepsLeft -= steps
}

// promising reports whether there are steps left, and the present victims do less harm than the best so far.
func (v *victimSearch) promising() bool {
	return v.stepsLeft > 0 && (v.best == nil || v.harm.compare(v.best.harm) < 0)
}

// chooseDevices is search.chooseDevices, but goes on after it has found a way.
func (v *victimSearch) chooseDevices(wanted variant, chosen []*cluster.Device, first int) {
	if len(chosen) == len(wanted) {
		v.resolveConflicts(chosen)
		return
	}
	needed := wanted[len(chosen)]
	if !needed.continuesRequest {
		first = 0
	}
	// The later devices of the same request need a candidate each.
	last := len(needed.candidates) - 1
	for i := len(chosen) + 1; i < len(wanted) && wanted[i].continuesRequest; i++ {
		last--
	}
	for i := first; i <= last && v.promising(); i++ {
		v.spend(1)
		if d := needed.candidates[i]; wanted.allowsNext(chosen, d) {
			v.makeFit(d, func() {
				v.free.Consume(d)
				v.chooseDevices(wanted, append(chosen, d), i+1)
				v.free.Release(d)
			})
		}
	}
}

// makeFit tries each way to free held devices until a device fits.
func (v *victimSearch) makeFit(d *cluster.Device, then func()) {
	if v.free.Fits(d) {
		then()
		return
	}
	inTheWay := v.inTheWay(d)
	for _, held := range inTheWay {
		v.evict(v.users[held], func() { v.makeFit(d, then) })
		v.kept.Insert(held)
	}
	v.kept.Delete(inTheWay...)
}

// inTheWay is search.inTheWay, for the devices that may still be freed.
func (v *victimSearch) inTheWay(d *cluster.Device) []*cluster.Device {
	v.spend(len(v.freeable))
	return v.free.InTheWay(d, cluster.FilterDevices(v.freeable, func(held *cluster.Device) bool {
		return held.SharesCounterSet(d) && !v.kept.Has(held) && !v.freed(held) && v.eligible.HasAll(v.users[held]...)
	}))
}

// resolveConflicts evicts further pods until the pod fits in every other respect too, and records the result.
func (v *victimSearch) resolveConflicts(room []*cluster.Device) {
	v.spend(stepsPerCheck)
	conflict := v.fit.Check(v.demand.Pod, v.node, fit.Change{Gone: v.gone})
	if conflict == nil {
		v.best = &preemption{victims: slices.Clone(v.victims), harm: v.harm, room: slices.Clone(room)}
		v.stepsLeft = min(v.stepsLeft, stepsToImprove)
		return
	}
	if conflict.LacksPeer {
		v.parent.obstacles.Insert(describeConflict(v.demand.Pod, v.node, conflict))
	}
	helpful := slices.DeleteFunc(conflict.Pods, func(pod *cluster.Pod) bool { return !v.eligible.Has(pod) || v.spared.Has(pod) })
	for _, pod := range helpful {
		v.evict([]*cluster.Pod{pod}, func() { v.resolveConflicts(room) })
		v.spared.Insert(pod)
	}
	v.spared.Delete(helpful...)
}

func (v *victimSearch) freed(held *cluster.Device) bool {
	return v.users[held] != nil && v.gone.HasAll(v.users[held]...)
}

// evict makes victims of pods for as long as then runs, unless a budget forbids that or it cannot lead to less harm.
func (v *victimSearch) evict(pods []*cluster.Pod, then func()) {
	if len(pods) == 0 {
		then()
		return
	}
	pod := pods[0]
	if v.gone.Has(pod) {
		v.evict(pods[1:], then)
		return
	}
	v.spend(1)
	if obstacle := (evictionPolicy{budgets: v.budgets}).budgetObstacle(pod, v.victims); obstacle != "" {
		v.parent.obstacles.Insert(obstacle)
		return
	}
	victims, before := v.victims, v.harm
	v.victims, v.harm = append(v.victims, pod), before.with(pod, v.policy.Now)
	v.gone.Insert(pod)
	freed := sets.New(cluster.FilterDevices(pod.HeldDevices(), v.freed)...)
	for d := range freed {
		v.free.Release(d)
	}
	if v.promising() {
		v.evict(pods[1:], then)
	}
	for d := range freed {
		v.free.Consume(d)
	}
	v.gone.Delete(pod)
	v.victims, v.harm = victims, before
}
