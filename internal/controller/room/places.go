package room

import (
	"cmp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/fit"
)

// newPlace names some devices and shares of one node.
func newPlace(devices []*cluster.Device) v1alpha1.Place {
	place := v1alpha1.Place{Node: devices[0].Node.Name}
	for _, d := range devices {
		place.Devices = append(place.Devices,
			v1alpha1.DeviceReference{Driver: d.Driver(), Pool: d.ID.Pool.String(), Device: d.Name, Share: d.Amounts()})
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

// nodesOf returns the nodes of a plan's places.
func nodesOf(plan *v1alpha1.Plan) []string { return nodesIn(placesOf(plan)) }

func nodesIn(places []v1alpha1.Place) []string {
	nodes := sets.New[string]()
	for _, place := range places {
		nodes.Insert(place.Node)
	}
	return sets.List(nodes)
}

// devicesOf returns those of the places' devices and shares that are still published, and whether all are.
func devicesOf(c *cluster.Cluster, places ...v1alpha1.Place) (devices []*cluster.Device, all bool) {
	all = true
	for _, place := range places {
		for _, ref := range place.Devices {
			switch d := c.Device(resourceapi.DeviceRequestAllocationResult{Driver: ref.Driver, Pool: ref.Pool, Device: ref.Device}); {
			case d == nil:
				all = false
			case d.Shareable():
				devices = append(devices, d.Share(ref.Share))
			default:
				devices = append(devices, d)
			}
		}
	}
	return devices, all
}

// competingDevices returns the planned devices, and those that have a counter in common with one.
// For a share that includes the shared device. The other shares stay on it, since a plan's taints evict nobody.
func competingDevices(c *cluster.Cluster, plan *v1alpha1.Plan) (devices []*cluster.Device) {
	planned, _ := devicesOf(c, placesOf(plan)...)
	for _, name := range nodesOf(plan) {
		if n := c.Node(name); n != nil {
			here := cluster.FilterDevices(planned, func(d *cluster.Device) bool { return d.Node == n })
			competes := func(d *cluster.Device) bool { return slices.ContainsFunc(here, d.Overlaps) }
			devices = append(devices, cluster.FilterDevices(n.Devices, competes)...)
		}
	}
	return devices
}

// findPod returns a pod of a cluster, or nil if the pod has gone.
func findPod(c *cluster.Cluster, ref v1alpha1.PodReference) *cluster.Pod {
	if pod := c.Pod(ref.Namespace, ref.Name); pod != nil && pod.UID == ref.UID {
		return pod
	}
	return nil
}

// pendingOf returns what some live plans have yet to do in a cluster.
func pendingOf(c *cluster.Cluster, plans ...*v1alpha1.Plan) defrag.Pending {
	pending := defrag.Pending{Victims: sets.New[*cluster.Pod]()}
	keep := func(place v1alpha1.Place, pod *cluster.Pod, keptFor func(*cluster.Pod) bool) {
		devices, _ := devicesOf(c, place)
		for _, d := range devices {
			pending.Devices = append(pending.Devices, cmp.Or(allocatedShare(d, keptFor, pending.Devices), d))
		}
		if n := c.Node(place.Node); n != nil && pod != nil {
			pending.Arrivals = append(pending.Arrivals, fit.Placement{Pod: pod, Node: n})
		}
	}
	for _, plan := range plans {
		if pod := findPod(c, plan.Spec.Pod); pod != nil && pod.WaitsForNode() {
			keep(plan.Spec.Room, pod, func(other *cluster.Pod) bool { return other == pod })
		}
		for _, eviction := range plan.Spec.Evictions {
			victim := findPod(c, eviction.Pod)
			if victim != nil && victim.Active() {
				pending.Victims.Insert(victim)
			}
			if eviction.Destination != nil {
				keep(*eviction.Destination, victim, func(other *cluster.Pod) bool { return rankReplacement(plan, eviction, other) == placed })
			}
		}
	}
	return pending
}

// freeWithout reports whether all of the places can be allocated together, beside the kept devices, once the released claims have gone.
func freeWithout(c *cluster.Cluster, released func(*cluster.Claim) bool, kept []*cluster.Device, places ...v1alpha1.Place) bool {
	devices, all := devicesOf(c, places...)
	free := map[*cluster.Node]cluster.Counters{}
	for i, d := range slices.Concat(kept, devices) {
		if free[d.Node] == nil {
			free[d.Node] = countersWithout(d.Node, released)
		}
		if i >= len(kept) && !free[d.Node].Fits(d) {
			return false
		}
		free[d.Node].Consume(d)
	}
	return all
}

// freeNow reports whether a place can be allocated as the cluster is.
func freeNow(c *cluster.Cluster, place v1alpha1.Place) bool {
	return freeWithout(c, func(*cluster.Claim) bool { return false }, nil, place)
}

func countersWithout(n *cluster.Node, released func(*cluster.Claim) bool) cluster.Counters {
	free := slices.Clone(n.FreeCounters)
	stays := func(claim *cluster.Claim) bool { return !released(claim) }
	for _, d := range n.HeldDevices() {
		if !slices.ContainsFunc(d.Holders, stays) {
			free.Release(d)
		}
	}
	return free
}

// noObstacleTo returns a test for the claims whose pods are all ending, the plan's own pod, or victims of the plan or of others.
func noObstacleTo(plan *v1alpha1.Plan, others defrag.Pending) func(*cluster.Claim) bool {
	stays := func(pod *cluster.Pod) bool {
		return others.Stays(pod) && !evicts(plan, pod) && pod.UID != plan.Spec.Pod.UID
	}
	return func(claim *cluster.Claim) bool { return !slices.ContainsFunc(claim.Pods, stays) }
}

// endingOn returns the pods of a node that are being deleted. The scheduler counts them until they have gone.
func endingOn(c *cluster.Cluster, node string) []*cluster.Pod {
	return c.Pods(func(pod *cluster.Pod) bool { return pod.Spec.NodeName == node && !pod.Active() && !pod.Ended() })
}

// crowdedNodes returns the nodes on which the plan's pod, or a replacement, needs more of the leaving pods than their devices.
func crowdedNodes(c *cluster.Cluster, plan *v1alpha1.Plan, others history) sets.Set[string] {
	crowded, arrivals := sets.New[string](), pendingOf(c, plan).Arrivals
	checker := fit.NewChecker(c, pendingOf(c, others...).Arrivals...)
	for i, arrival := range arrivals {
		present := slices.Concat(arrivals[:i], arrivals[i+1:])
		for _, pod := range endingOn(c, arrival.Node.Name) {
			present = append(present, fit.Placement{Pod: pod, Node: arrival.Node})
		}
		if checker.Check(arrival.Pod, arrival.Node, fit.Change{Added: present}) != nil {
			crowded.Insert(arrival.Node.Name)
		}
	}
	return crowded
}

func evicts(plan *v1alpha1.Plan, pod *cluster.Pod) bool {
	return slices.ContainsFunc(plan.Spec.Evictions, func(e v1alpha1.Eviction) bool { return e.Pod.UID == pod.UID })
}
