package claims

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// A chip that keeps failing to carve looks idle, so it would be given every new
// pod. Its devices are withheld instead, until a trial shows that they work:
// Kerf makes a device for no pod, and destroys it again.

// failureLimit is how many attempts in a row make a device count as failing.
const failureLimit = 3

// CreateFailure names devices of a chip that cannot be made for now.
type CreateFailure struct {
	Chips   string
	Devices []string
	Cause   error
}

// failure is a device's run of failed attempts.
type failure struct {
	attempts int
	cause    error
	// isolated says that another partition of the chip was made since the
	// device began to fail. Until then the whole chip is suspected.
	isolated bool
	cut      device.PartitionSpec
}

// carveFailures is by device name. It need not outlast the process: a chip that
// still fails soon shows it again.
type carveFailures struct {
	mu       sync.Mutex
	byDevice map[string]failure
}

// note records how an attempt to make a device ended.
func (c *carveFailures) note(spec device.PartitionSpec, err error) {
	if kind := device.KindOf(err); kind == device.Lost || kind == device.Unloaded {
		return // such a card has a taint of its own
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		if c.byDevice == nil {
			c.byDevice = map[string]failure{}
		}
		f := c.byDevice[spec.DeviceName]
		c.byDevice[spec.DeviceName] = failure{attempts: f.attempts + 1, cause: err, isolated: f.isolated, cut: spec}
		return
	}
	delete(c.byDevice, spec.DeviceName)
	for name, f := range c.byDevice {
		if partitionsOfOneChip(f.cut, spec) {
			f.isolated = true
			c.byDevice[name] = f
		}
	}
}

func partitionsOfOneChip(a, b device.PartitionSpec) bool {
	return !a.Whole() && !b.Whole() && slices.Equal(a.Chips, b.Chips)
}

func (c *carveFailures) get(name string) (failure, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, ok := c.byDevice[name]
	return f, ok
}

func (c *carveFailures) forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byDevice, name)
}

// on returns what must be withheld on a card.
func (c *carveFailures) on(card device.Card) (failures []CreateFailure) {
	for _, dev := range card.Devices {
		f, _ := c.get(dev.DeviceName)
		if f.attempts < failureLimit {
			continue
		}
		i := slices.IndexFunc(failures, func(known CreateFailure) bool { return known.Chips == dev.ChipNames() })
		if i < 0 {
			i = len(failures)
			failures = append(failures, CreateFailure{Chips: dev.ChipNames(), Cause: f.cause})
		}
		for _, other := range card.Devices {
			suspected := other.DeviceName == dev.DeviceName || !f.isolated && partitionsOfOneChip(dev.PartitionSpec, other.PartitionSpec)
			if suspected && !slices.Contains(failures[i].Devices, other.DeviceName) {
				failures[i].Devices = append(failures[i].Devices, other.DeviceName)
			}
		}
	}
	return failures
}

const trialPrefix = "trial-"

func IsTrial(claim journal.Claim) bool { return strings.HasPrefix(string(claim.UID), trialPrefix) }

// retryFailures gives a trial to each of the card's devices that has failed, with
// back-off. While a whole chip is suspected, another of its partitions gets one too.
func (v *visit) retryFailures(ctx context.Context, card device.Card) {
	key := "carve/" + card.ID
	failed := slices.DeleteFunc(slices.Clone(card.Devices), func(dev device.AllocatableDevice) bool {
		_, hasFailed := v.m.failures.get(dev.DeviceName)
		return !hasFailed
	})
	if len(failed) == 0 {
		v.m.retries.Reset(key)
		return
	}
	if v.m.retries.IsInBackOffSinceUpdate(key, time.Now()) {
		return
	}
	// The device with the fewest attempts goes first, so that each has its turn.
	slices.SortStableFunc(failed, func(a, b device.AllocatableDevice) int { return v.attempts(a) - v.attempts(b) })
	for _, dev := range failed {
		tried := v.trial(ctx, card, dev)
		if v.attempts(dev) == 0 {
			continue // it works again
		}
		triedAnother := v.tryAnotherPlace(ctx, card, dev)
		if tried || triedAnother {
			v.m.retries.Next(key, time.Now())
			return
		}
	}
}

func (v *visit) attempts(dev device.AllocatableDevice) int {
	f, _ := v.m.failures.get(dev.DeviceName)
	return f.attempts
}

// tryAnotherPlace finds out whether a device fails alone, or with its whole chip.
func (v *visit) tryAnotherPlace(ctx context.Context, card device.Card, failed device.AllocatableDevice) (tried bool) {
	f, _ := v.m.failures.get(failed.DeviceName)
	if f.isolated || f.attempts < failureLimit || device.KindOf(f.cause) == device.Hung {
		return false
	}
	// Each round starts at another place, in case two are broken.
	first := f.attempts % len(card.Devices)
	for _, dev := range slices.Concat(card.Devices[first:], card.Devices[:first]) {
		if partitionsOfOneChip(failed.PartitionSpec, dev.PartitionSpec) && v.attempts(dev) == 0 && v.trial(ctx, card, dev) {
			v.m.failures.forget(dev.DeviceName) // no pod waits for it
			return true
		}
	}
	return false
}

// trial makes a device and destroys it again, and reports whether there was room
// to try. The record is that of a Prepare which never ends, so whatever a crash
// leaves of it is undone like any other.
func (v *visit) trial(ctx context.Context, card device.Card, dev device.AllocatableDevice) (tried bool) {
	claim := journal.Claim{UID: types.UID(trialPrefix + card.Name), Namespace: "kerf", Name: "trial"}
	unlock, ok, _ := v.m.locks.TryLock(claimLock(claim.UID)) // the card's lock has shown that the file works
	if !ok {
		return false
	}
	defer unlock()
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("trial", dev.DeviceName))
	record := need{card: card, offer: dev}.newRecord(claim)
	if v.index(record) >= 0 { // the last trial is not undone yet
		return false
	}
	due, err := v.reserve(card, &record, dev.IDs)
	if err != nil {
		return false
	}
	_, err = v.provide(ctx, record, due)
	klog.FromContext(ctx).V(2).Info("Tried a device that had failed", "err", err)
	// A call that failed may have taken effect all the same.
	if err = v.observe(ctx); err == nil {
		err = v.remove(ctx, record)
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Could not undo a trial yet; the journal keeps what is left")
	}
	return true
}
