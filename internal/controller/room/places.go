package room

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// newPlace names some devices of one node.
func newPlace(devices []*cluster.Device) v1alpha1.Place {
	place := v1alpha1.Place{Node: devices[0].Node.Name}
	for _, d := range devices {
		place.Devices = append(place.Devices, v1alpha1.DeviceReference{Driver: d.Driver(), Pool: d.ID.Pool.String(), Device: d.Name})
	}
	return place
}

func destinationsOf(plan *v1alpha1.Plan) (places []v1alpha1.Place) {
	for _, move := range movesOf(plan) {
		places = append(places, *move.Destination)
	}
	return places
}

// placesOf returns the destinations and the room.
func placesOf(plan *v1alpha1.Plan) []v1alpha1.Place {
	return append(destinationsOf(plan), plan.Spec.Room)
}

// nodesOf returns the nodes that a plan reserves.
func nodesOf(plan *v1alpha1.Plan) []string {
	nodes := sets.New[string]()
	for _, place := range placesOf(plan) {
		nodes.Insert(place.Node)
	}
	return sets.List(nodes)
}

// devicesOf returns those of the places' devices that are still published, and whether all are.
func devicesOf(c *cluster.Cluster, places ...v1alpha1.Place) (devices []*cluster.Device, all bool) {
	all = true
	for _, place := range places {
		for _, ref := range place.Devices {
			if d := c.Device(resourceapi.DeviceRequestAllocationResult{Driver: ref.Driver, Pool: ref.Pool, Device: ref.Device}); d != nil {
				devices = append(devices, d)
			} else {
				all = false
			}
		}
	}
	return devices, all
}

// freeWithout reports whether all of the places can be allocated together once the released claims have gone.
func freeWithout(c *cluster.Cluster, released func(*cluster.Claim) bool, places ...v1alpha1.Place) bool {
	devices, all := devicesOf(c, places...)
	free := map[*cluster.Node]cluster.Counters{}
	for _, d := range devices {
		if free[d.Node] == nil {
			free[d.Node] = countersWithout(d.Node, released)
		}
		if !free[d.Node].Fits(d) {
			return false
		}
		free[d.Node].Consume(d)
	}
	return all
}

func countersWithout(n *cluster.Node, released func(*cluster.Claim) bool) cluster.Counters {
	free := slices.Clone(n.FreeCounters)
	stays := func(claim *cluster.Claim) bool { return !released(claim) }
	for _, d := range n.Devices {
		if d.Held() && !slices.ContainsFunc(d.Holders, stays) {
			free.Release(d)
		}
	}
	return free
}

// noObstacleTo returns a test for the claims whose pods are all ending, evicted by the plan, or the plan's own pod.
func noObstacleTo(plan *v1alpha1.Plan) func(*cluster.Claim) bool {
	stays := func(pod *cluster.Pod) bool { return pod.Active() && !evicts(plan, pod) && pod.UID != plan.Spec.Pod.UID }
	return func(claim *cluster.Claim) bool { return !slices.ContainsFunc(claim.Pods, stays) }
}

func evicts(plan *v1alpha1.Plan, pod *cluster.Pod) bool {
	return slices.ContainsFunc(plan.Spec.Evictions, func(e v1alpha1.Eviction) bool { return e.Pod.UID == pod.UID })
}
