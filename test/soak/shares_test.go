package soak

import (
	"fmt"
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// share is what a holding has of a twin.
type share struct {
	id     types.UID
	memory int64
	// inUse says that a container may be running under the share's limits.
	inUse bool
}

// pickHolding returns any device, or a share of one. It favours the twins that have shares already.
func (w *world) pickHolding() *holding {
	card := pick(w, w.Inventory.Cards)
	h := &holding{card: card, device: pick(w, card.Devices)}
	open := slices.DeleteFunc(w.holdingsOf(func(*claim) bool { return true }), func(h *holding) bool { return !h.device.Shared })
	whole := slices.DeleteFunc(slices.Clone(card.Devices), func(dev device.AllocatableDevice) bool { return !dev.Whole() })
	if len(open) > 0 && w.chance(25) {
		sibling := pick(w, open)
		h.card, h.device = sibling.card, sibling.device
	} else if len(whole) > 0 && w.chance(15) {
		h.device = pick(w, whole)
	}
	if h.device.Shared {
		fifth := h.device.Capacity[device.Memory] / 5 / device.MiB * device.MiB
		h.share = share{id: uuid.NewUUID(), memory: fifth * (1 + w.random.Int64N(3))}
	}
	return h
}

// sharesTwinWith reports whether both are shares of one twin.
func (h *holding) sharesTwinWith(other *holding) bool {
	return h.device.Shared && h.device.DeviceName == other.device.DeviceName
}

// fits reports whether a device can be had beside others. The upstream allocator judges the counters.
func (w *world) fits(h *holding, beside []*holding) bool {
	var names []string
	memory, shares := h.share.memory, int64(1)
	for _, other := range beside {
		if h.sharesTwinWith(other) {
			memory, shares = memory+other.share.memory, shares+1
		} else {
			names = append(names, other.device.DeviceName)
		}
	}
	full := h.device.Shared && (memory > h.device.Capacity[v1alpha1.CapacityMemory] || shares > h.device.Capacity[v1alpha1.CapacityShares])
	return !full && w.scheduler.Fits(names, h.device.DeviceName)
}

// addClaim adds a pending claim that is allocated these devices.
func (w *world) addClaim(holdings ...*holding) *claim {
	c := &claim{ResourceClaim: w.Claim(fmt.Sprint("claim-", w.step)), phase: pending, holdings: holdings}
	w.allocate(c)
	w.claims = append(w.claims, c)
	return c
}

// allocate writes a claim's holdings into its allocation.
func (w *world) allocate(c *claim) {
	var names []string
	for _, h := range c.holdings {
		names = append(names, h.device.DeviceName)
	}
	c.Status.Allocation = w.Claim(c.Name, names...).Status.Allocation
	for i, h := range c.holdings {
		if result := &c.Status.Allocation.Devices.Results[i]; h.device.Shared {
			result.ShareID = new(h.share.id)
			result.ConsumedCapacity = map[resourceapi.QualifiedName]resource.Quantity{
				v1alpha1.CapacityMemory: *resource.NewQuantity(h.share.memory, resource.BinarySI),
				v1alpha1.CapacityShares: resource.MustParse("1"),
			}
		}
	}
}

// limits is what the driver has told its backend through SyncLimits.
type limits struct {
	mu sync.Mutex
	// byCard has each card's last list.
	byCard map[device.Address][]device.Partition
	// lifted describes a share that a list has lacked while the share was in use.
	lifted string
}

// noteLimits looks at every list, since a daemon's clients die even if the next list has them again.
func (w *world) noteLimits(card device.Address, partitions []device.Partition) {
	w.limits.mu.Lock()
	defer w.limits.mu.Unlock()
	if w.limits.byCard == nil {
		w.limits.byCard = map[device.Address][]device.Partition{}
	}
	w.limits.byCard[card] = partitions
	for c, h := range w.holdings {
		if c.phase == running && h.share.inUse && h.card.Address == card && !slices.ContainsFunc(partitions, h.isLimitedBy) {
			w.limits.lifted = fmt.Sprintf("%s of %s is in use, and the backend was given %+v", h, c.Name, partitions)
		}
	}
}

func (h *holding) isLimitedBy(p device.Partition) bool {
	return p.DeviceName == h.device.DeviceName && p.Share.ID == h.share.id && p.Share.Memory == h.share.memory
}

// checkLimited requires that a share which containers can get has its limits.
func (w *world) checkLimited(c *claim, h *holding) {
	if !slices.ContainsFunc(w.limits.byCard[h.card.Address], h.isLimitedBy) {
		w.violated(limited, "%s of %s can be used, and the backend does not know of it", h, c.Name)
	}
	h.share.inUse = true
}

// checkNoStrayLimits requires that the backend keeps nothing for a share that has ended.
func (w *world) checkNoStrayLimits(card device.Card) {
	held := w.holdingsOf(func(*claim) bool { return true })
	for _, p := range w.limits.byCard[card.Address] {
		if !slices.ContainsFunc(held, func(h *holding) bool { return h.isLimitedBy(p) }) {
			w.violated(noLeak, "after a sweep, the backend still limits %s", p.AllocatedName())
		}
	}
}
