// Package nodestate holds the latest that the leader's loops have learned about the
// node. The loops write it. Taints, claim status, device health and metrics are
// derived from it, so none of those has to wait for the hardware.
package nodestate

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/recovery"
)

// Snapshot is the state of the node at one moment. Readers must not change it.
type Snapshot struct {
	// Leading says that this process leads the node and has finished starting up.
	// In any other process the rest of the snapshot is empty or incomplete.
	Leading bool
	// Cards is by card ID. It lacks the cards that have not been synced yet.
	Cards map[string]CardStatus
	// Usage is the kubelet's last answer. UsageKnown is false until the first.
	Usage      kubelet.Usage
	UsageKnown bool
	// Leftovers are the devices that the node keeps for claims that no longer have them.
	Leftovers []recovery.Leftover
	Incidents []Incident
	// CordonGaps are the devices of cordoned chips that no DeviceTaintRule covers.
	CordonGaps []string
	// PresenceChangedAt is when a card, or the vendor's driver, last went away or came back.
	PresenceChangedAt time.Time
}

// CardStatus is the outcome of one sync of a card: a health check, followed by
// reconciling the card with the journal.
type CardStatus struct {
	claims.State
	Faults, LinkFaults     []device.Fault
	CheckErr, ReconcileErr error
}

// Err returns why the sync failed, or nil.
func (c CardStatus) Err() error { return cmp.Or(c.CheckErr, c.ReconcileErr) }

// Absent reports whether the card, or the vendor's driver, is away.
func (c CardStatus) Absent() bool {
	kind := device.KindOf(c.Err())
	return kind == device.Unloaded || kind == device.Lost
}

// Fault returns the first fault of a chip. A card that does not answer counts as a
// fault of each of its chips. An unloaded driver does not: it says nothing of them.
func (c CardStatus) Fault(chip string) (device.Fault, bool) {
	if fault, found := faultOn(chip, c.Faults); found {
		return fault, true
	}
	kind := device.KindOf(c.Err())
	switch {
	case kind == device.Lost, kind == device.Hung:
		return device.Fault{Code: string(kind), Message: c.Err().Error()}, true
	case c.CheckErr != nil && kind != device.Unloaded:
		return device.Fault{Code: "failing", Message: c.CheckErr.Error()}, true
	}
	return device.Fault{}, false
}

// LinkFault returns the first fault of a chip's links.
func (c CardStatus) LinkFault(chip string) (device.Fault, bool) { return faultOn(chip, c.LinkFaults) }

func faultOn(chip string, faults []device.Fault) (device.Fault, bool) {
	for _, fault := range faults {
		if fault.Chip == chip {
			return fault, true
		}
	}
	return device.Fault{}, false
}

// IncidentLifetime is how long a device counts as unhealthy after an incident. The
// cure is to restart the application, and Kerf cannot see when that happens.
const IncidentLifetime = 5 * time.Minute

// Incident is a fault that the hardware has contained in the device of one claim.
type Incident struct {
	Claim      types.UID
	DeviceName string
	Message    string
	Time       time.Time
}

func (i Incident) expired() bool { return time.Since(i.Time) > IncidentLifetime }

// FaultMessage describes the fault of a device's chips, or else a recent incident
// in the device. It returns "" for a healthy device.
func (s Snapshot) FaultMessage(cardID string, spec device.PartitionSpec) string {
	for _, chip := range spec.Chips {
		if fault, found := s.Cards[cardID].Fault(chip); found {
			return fault.Message
		}
	}
	for _, incident := range s.Incidents {
		if incident.DeviceName == spec.DeviceName && !incident.expired() {
			return incident.Message
		}
	}
	return ""
}

// Misallocated reports whether a claim's pod has a device of the claim's previous allocation.
func (s Snapshot) Misallocated(claim types.UID) bool {
	return slices.ContainsFunc(s.Leftovers, func(leftover recovery.Leftover) bool {
		return leftover.Misallocated && leftover.Claim.UID == claim
	})
}
