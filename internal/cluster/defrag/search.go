package defrag

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// search is a backtracking search for a place for each demand in a queue. Where a held device is in the way, the search
// evicts the device's pod and adds the pod's replacement to the queue.
//
// Each method makes one choice, calls its argument `then` for the rest of the search, and undoes the choice before it
// returns. So the cluster's counters change during a search, and are as before afterwards. A result of true means that
// every demand has a place, and ends the search.
type search struct {
	cluster *cluster.Cluster
	policy  evictionPolicy
	// target is the demand that the room is for.
	target *placement
	// mayUse reports whether a demand could go to a node, devices apart.
	mayUse func(*placement, *cluster.Node) bool
	// skip, if set, says that the present choices leave no place on a node, which saves evaluating selectors there.
	skip func(*cluster.Node) bool
	// vacancies, if set, narrow down the nodes for a demand once no eviction is left.
	vacancies *vacancies
	// tolerations count for every request.
	tolerations []resourceapi.DeviceToleration
	// mayPreempt, if set, says which pods may be evicted without a place for their replacements.
	mayPreempt func(*cluster.Pod) bool
	// accept, if set, has the last word once every demand has a place. If it returns false, the search goes on.
	accept func() bool
	// onFound, if set, is called once every demand has a place, while the choices are still in effect.
	onFound func()

	evictionsLeft, stepsLeft int
	// freeSelections is on how many more devices selectors may be evaluated without taking steps.
	freeSelections int
	// queue has the demands that have no place yet.
	queue []*placement
	// evicted are the pods that the present choices evict, in order.
	evicted []*cluster.Pod
	// preempted are those of the evicted pods whose replacements get no place.
	preempted sets.Set[*cluster.Pod]
	// released are the held devices that the present choices free.
	released map[*cluster.Device]bool
	// kept are the shares that earlier branches have tried to remove. Later branches leave them, or the search would try
	// the same shares of a device in every order.
	kept sets.Set[*cluster.Device]

	// obstacles say why pods that were in the way may not be evicted.
	obstacles sets.Set[string]
	// rejections say why nodes that have the target's devices would not take the target.
	rejections sets.Set[string]
	// hitEvictionLimit says that the search gave up on a choice because no eviction was left.
	hitEvictionLimit bool
	// abandonedNode says that the search for victims on some node ran out of steps before it found any.
	abandonedNode bool

	// These are caches.
	selections   map[selectionKey][]*cluster.Device
	replacements map[*cluster.Pod]*placement
	heldDevices  map[*cluster.Node][]*cluster.Device
}

func newSearch(c *cluster.Cluster, steps int) *search {
	return &search{
		cluster:      c,
		mayUse:       (*placement).mayUse,
		stepsLeft:    steps,
		released:     map[*cluster.Device]bool{},
		kept:         sets.New[*cluster.Device](),
		preempted:    sets.New[*cluster.Pod](),
		obstacles:    sets.New[string](),
		rejections:   sets.New[string](),
		selections:   map[selectionKey][]*cluster.Device{},
		replacements: map[*cluster.Pod]*placement{},
		heldDevices:  map[*cluster.Node][]*cluster.Device{},
	}
}

// placements returns the target, and the replacements of the pods that the present choices move.
func (s *search) placements() []*placement {
	all := []*placement{s.target}
	for _, pod := range s.evicted {
		if !s.preempted.Has(pod) {
			all = append(all, s.replacements[pod])
		}
	}
	return all
}

// moves returns the evictions of the present choices, each with its replacement's place.
func (s *search) moves() (moves []Move) {
	for _, pod := range s.evicted {
		move := Move{Pod: pod, From: pod.HeldDevices()}
		if !s.preempted.Has(pod) {
			move.To = slices.Clone(s.replacements[pod].chosen)
		}
		moves = append(moves, move)
	}
	return moves
}

// placeQueue places every demand in the queue. It starts with the largest, which is the likeliest to fail.
func (s *search) placeQueue(ctx context.Context) bool {
	if len(s.queue) == 0 {
		if s.accept != nil && !s.accept() {
			return false
		}
		if s.onFound != nil {
			s.onFound()
		}
		return true
	}
	if ctx.Err() != nil {
		s.stepsLeft = 0
	}
	queue := s.queue
	defer func() { s.queue = queue }()
	largest := slices.MaxFunc(queue, func(a, b *placement) int { return cmp.Compare(a.heldMemory, b.heldMemory) })
	s.queue = slices.DeleteFunc(slices.Clone(queue), func(other *placement) bool { return other == largest })

	for _, n := range s.nodesFor(ctx, largest) {
		s.stepsLeft--
		if s.stepsLeft <= 0 {
			return false
		}
		if s.skip != nil && s.skip(n) {
			continue
		}
		for _, v := range s.variants(ctx, largest, n) {
			if s.chooseDevices(v, nil, 0, s.evict, func(chosen []*cluster.Device) bool { return s.bind(ctx, largest, n, chosen) }) {
				return true
			}
		}
	}
	return false
}

// bind gives a demand its chosen devices and the node's ordinary resources, and places the rest of the queue.
func (s *search) bind(ctx context.Context, p *placement, n *cluster.Node, chosen []*cluster.Device) bool {
	if resource := n.InsufficientResource(p.requests); resource != "" {
		if p == s.target {
			s.rejections.Insert(fmt.Sprintf("node %s could have room, but too little %s for pod %s", n.Name, resource, p.Pod))
		}
		return false
	}
	p.node, p.chosen = n, chosen
	n.Available = n.Available.Minus(p.requests)
	defer func() { n.Available = n.Available.Plus(p.requests) }()
	return s.placeQueue(ctx)
}

// remover frees a held device for as long as then runs. It returns false if the device cannot be freed.
type remover func(held *cluster.Device, then func() bool) bool

// chooseDevices chooses the devices of a variant that come after the chosen ones. The devices of one request are chosen
// in the order of the candidates, starting at the index first, so that no set of devices is tried twice.
func (s *search) chooseDevices(v variant, chosen []*cluster.Device, first int, remove remover, then func([]*cluster.Device) bool) bool {
	if len(chosen) == len(v) {
		return then(chosen)
	}
	needed := v[len(chosen)]
	if !needed.continuesRequest {
		first = 0
	}
	for i := first; i < len(needed.candidates) && s.stepsLeft > 0; i++ {
		s.stepsLeft--
		d := needed.candidates[i]
		allocate := func() bool {
			d.Node.FreeCounters.Consume(d)
			defer d.Node.FreeCounters.Release(d)
			return s.chooseDevices(v, append(chosen, d), i+1, remove, then)
		}
		if v.allowsNext(chosen, d) && s.makeFit(d, remove, allocate) {
			return true
		}
	}
	return false
}

// makeFit tries each way to remove held devices until a device fits.
func (s *search) makeFit(d *cluster.Device, remove remover, then func() bool) bool {
	if d.Fits() {
		return then()
	}
	if s.evictionsLeft == 0 {
		s.hitEvictionLimit = true
		return false
	}
	inTheWay := s.inTheWay(d)
	defer s.kept.Delete(inTheWay...)
	for _, held := range inTheWay {
		if s.stepsLeft > 0 && remove(held, func() bool { return s.makeFit(d, remove, then) }) {
			return true
		}
		if held.IsShare() {
			s.kept.Insert(held)
		}
	}
	return false
}

// inTheWay returns held devices of which at least one must go for a device to fit, or nil if no removal helps.
func (s *search) inTheWay(d *cluster.Device) []*cluster.Device {
	n := d.Node
	if _, cached := s.heldDevices[n]; !cached {
		s.heldDevices[n] = n.HeldDevices()
	}
	s.stepsLeft -= len(s.heldDevices[n])
	return n.FreeCounters.InTheWay(d, cluster.FilterDevices(s.heldDevices[n], func(held *cluster.Device) bool {
		return held.SharesCounterSet(d) && !s.released[held] && !s.kept.Has(held)
	}))
}

// evict is the remover that moves a device's pod or, if that leads nowhere, preempts the pod.
func (s *search) evict(held *cluster.Device, then func() bool) bool {
	return s.move(held, then) || s.preempt(held, then)
}

// preempt evicts a device's pod, if mayPreempt and the budgets allow that.
func (s *search) preempt(held *cluster.Device, then func() bool) bool {
	if s.mayPreempt == nil || len(held.Holders[0].Pods) == 0 {
		return false
	}
	pod := held.Holders[0].Pods[0]
	if !s.mayPreempt(pod) || s.policy.budgetObstacle(pod, s.evicted) != "" {
		return false
	}
	s.preempted.Insert(pod)
	defer s.preempted.Delete(pod)
	return s.remove(pod, held.Node, then)
}

// move evicts a device's pod, if the policy allows that, and queues the pod's replacement.
func (s *search) move(held *cluster.Device, then func() bool) bool {
	if obstacle := s.policy.obstacle(held, s.evicted); obstacle != "" {
		s.obstacles.Insert(obstacle)
		return false
	}
	pod := held.Holders[0].Pods[0]
	if s.replacements[pod] == nil {
		s.replacements[pod] = newReplacement(pod)
	}
	queue := s.queue
	defer func() { s.queue = queue }()
	s.queue = append(slices.Clip(queue), s.replacements[pod])
	return s.remove(pod, held.Node, then)
}

// remove frees a pod's devices and its share of its node for as long as then runs.
func (s *search) remove(pod *cluster.Pod, n *cluster.Node, then func() bool) bool {
	evicted, available := s.evicted, n.Available
	defer func() { s.evicted, n.Available = evicted, available }()
	s.evicted, n.Available = append(s.evicted, pod), available.Plus(pod.Requests())
	return s.spendEviction(pod.HeldDevices(), then)
}

// spendEviction is release at the price of one eviction.
func (s *search) spendEviction(devices []*cluster.Device, then func() bool) bool {
	s.evictionsLeft--
	defer func() { s.evictionsLeft++ }()
	return s.release(devices, then)
}

// release frees held devices for as long as then runs.
func (s *search) release(devices []*cluster.Device, then func() bool) bool {
	for _, d := range devices {
		d.Node.FreeCounters.Release(d)
		s.released[d] = true
	}
	defer func() {
		for _, d := range devices {
			d.Node.FreeCounters.Consume(d)
			delete(s.released, d)
		}
	}()
	return then()
}
