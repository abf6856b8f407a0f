package room

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// A taint is on a device, and never on a share of it. So a plan that opens a shared device for one pod also opens the
// room that is kept there for others. From then on only the taint of the node can hold that room.

// hasDevice reports whether a place has a device, or a share of it.
func hasDevice(place v1alpha1.Place, device v1alpha1.DeviceReference) bool {
	return slices.ContainsFunc(place.Devices, func(ref v1alpha1.DeviceReference) bool {
		return ref.Driver == device.Driver && ref.Pool == device.Pool && ref.Device == device.Device
	})
}

func sharesIn(place v1alpha1.Place) []v1alpha1.DeviceReference {
	return slices.DeleteFunc(slices.Clone(place.Devices), func(ref v1alpha1.DeviceReference) bool { return ref.Share == nil })
}

// nodesSharedWith returns the nodes on which a plan keeps a share of a device that one of the other plans will open.
func nodesSharedWith(plan *v1alpha1.Plan, others history) (nodes []string) {
	var theirs []v1alpha1.Place
	for _, other := range others {
		theirs = append(theirs, placesOf(other)...)
	}
	willOpen := func(share v1alpha1.DeviceReference) bool {
		return slices.ContainsFunc(theirs, func(place v1alpha1.Place) bool { return hasDevice(place, share) })
	}
	for _, place := range placesOf(plan) {
		if slices.ContainsFunc(sharesIn(place), willOpen) {
			nodes = append(nodes, place.Node)
		}
	}
	return nodes
}

// closedShareDestinations returns the destinations that are shares on a closed node. Their devices may have been opened
// for another pod, so those nodes stay closed until the plan ends.
func closedShareDestinations(plan *v1alpha1.Plan) []v1alpha1.Place {
	return slices.DeleteFunc(destinationsOf(plan), func(place v1alpha1.Place) bool {
		return len(sharesIn(place)) == 0 || !slices.Contains(plan.Status.ClosedNodes, place.Node)
	})
}

// sharedDeviceOf returns a key for the first device on which a move's destination has a share, or "" if it has none.
func sharedDeviceOf(move v1alpha1.Eviction) string {
	shares := sharesIn(*move.Destination)
	if len(shares) == 0 {
		return ""
	}
	return shares[0].Driver + "/" + shares[0].Pool + "/" + shares[0].Device
}

// movesInTurn returns a plan's moves in the order in which their shared devices take turns. The room's
// device comes first, since it has been opened already, for the plan's pod.
func movesInTurn(plan *v1alpha1.Plan) []v1alpha1.Eviction {
	inRoom := func(share v1alpha1.DeviceReference) bool { return hasDevice(plan.Spec.Room, share) }
	turnOf := func(move v1alpha1.Eviction) string {
		if slices.ContainsFunc(sharesIn(*move.Destination), inRoom) {
			return ""
		}
		return sharedDeviceOf(move)
	}
	moves := movesOf(plan)
	slices.SortStableFunc(moves, func(a, b v1alpha1.Eviction) int { return cmp.Compare(turnOf(a), turnOf(b)) })
	return moves
}

// shareTurn is the shared device whose replacements are being let in. Shared devices take turns, because the scheduler
// takes the first that fits, and a small share would take a part of the room that another device keeps for a large one.
type shareTurn string

// take reports whether the replacement of a move may be let in now. The first shared device that asks gets the turn.
func (t *shareTurn) take(move v1alpha1.Eviction) bool {
	device := shareTurn(sharedDeviceOf(move))
	*t = cmp.Or(*t, device)
	return device == "" || device == *t
}

// allocatedShare returns the held share that a planned share has become, or nil. That is one of the same size on the same
// device, whose pod the share was kept for. The shares in taken stand for other planned shares already.
func allocatedShare(planned *cluster.Device, keptFor func(*cluster.Pod) bool, taken []*cluster.Device) *cluster.Device {
	for _, held := range planned.Published().Shares() {
		if slices.ContainsFunc(held.Holders[0].Pods, keptFor) && maps.Equal(held.Amounts(), planned.Amounts()) && !slices.Contains(taken, held) {
			return held
		}
	}
	return nil
}
