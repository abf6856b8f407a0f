package defrag

import (
	"slices"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// sharesWouldTrade is why Find passes over a plan that Apply could not steer. The controller can, since it admits each pod by name.
const sharesWouldTrade = "shares would have to trade devices, which only kerf-controller can steer"

// inOrderOfEviction returns a plan's moves in the order in which Apply makes them, or false if there is no safe order.
//
// The order is the reverse of the search's, since the later moves make room for the replacements of the earlier ones.
// But a shared device is open to every waiting share once its taint is lifted. So the moves to one such device stay
// together, and come after the moves from it.
func inOrderOfEviction(moves []Move) (ordered []Move, safe bool) {
	remaining := slices.Clone(moves)
	slices.Reverse(remaining)
	canOpen := func(move Move) bool {
		return !slices.ContainsFunc(remaining, func(other Move) bool { return haveSharedDevice(move.To, vacatedBy(other)) })
	}
	for len(remaining) > 0 {
		i := slices.IndexFunc(remaining, canOpen)
		if i < 0 {
			return nil, false
		}
		next := remaining[i]
		var later []Move
		for j, move := range remaining {
			if j == i || haveSharedDevice(move.To, next.To) && canOpen(move) {
				ordered = append(ordered, move)
			} else {
				later = append(later, move)
			}
		}
		remaining = later
	}
	return ordered, true
}

// vacatedBy returns what a move leaves. A pod with several shares may get one of them again on the same device.
func vacatedBy(move Move) []*cluster.Device {
	return cluster.FilterDevices(move.From, func(d *cluster.Device) bool { return !haveSharedDevice([]*cluster.Device{d}, move.To) })
}

// haveSharedDevice reports whether both lists have a share of one and the same device.
func haveSharedDevice(a, b []*cluster.Device) bool {
	return slices.ContainsFunc(a, func(d *cluster.Device) bool {
		return d.IsShare() && slices.ContainsFunc(b, func(other *cluster.Device) bool { return other.ShareOf == d.ShareOf })
	})
}
