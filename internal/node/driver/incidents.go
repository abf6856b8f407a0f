package driver

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// incidentLifetime is how long a device counts as unhealthy after a contained
// fault. Restarting the application cures that, and Kerf cannot see a restart.
const incidentLifetime = 5 * time.Minute

// incident is a contained fault in the device of one claim.
type incident struct {
	claim   types.UID
	device  string
	message string
	until   time.Time
}

// noteIncidents gives each incident to the claim in whose device it happened.
func (d *Driver) noteIncidents(ctx context.Context, reported []device.Incident) {
	if len(reported) == 0 {
		return
	}
	records, err := d.claims.Prepared()
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot tell whose device had a fault")
	}
	var added []incident
	for _, r := range reported {
		klog.FromContext(ctx).Info("A fault was contained", "chip", r.Chip, "code", r.Code, "message", r.Message)
		d.Events.Eventf(NodeReference(d.NodeName), corev1.EventTypeWarning, "FaultContained", "%s stays in service: %s", r.Chip, r.Message)
		for _, record := range records {
			if !record.Admin && r.Concerns(record.Partition) {
				added = append(added, incident{record.Claim.UID, record.Partition.DeviceName, r.Message, time.Now().Add(incidentLifetime)})
			}
		}
	}
	d.board.update(func() {
		d.board.findings.incidents = slices.DeleteFunc(slices.Concat(added, d.board.findings.incidents), incident.over)
	})
}

// forgetIncidents spares a device's next claim the faults of its last.
func (b *board) forgetIncidents(claim types.UID) {
	ofClaim := func(i incident) bool { return i.claim == claim }
	if found, _ := b.read(); slices.ContainsFunc(found.incidents, ofClaim) {
		b.update(func() { b.findings.incidents = slices.DeleteFunc(slices.Clone(b.findings.incidents), ofClaim) })
	}
}

func (i incident) over() bool { return time.Now().After(i.until) }

// sickness says what fault a device or its chips have, or returns "".
func (f findings) sickness(card string, spec device.PartitionSpec) string {
	for _, chip := range spec.Chips {
		if fault, ok := f.conditions[card].faultOf(chip); ok {
			return fault.Message
		}
	}
	if i := slices.IndexFunc(f.incidents, func(i incident) bool { return i.device == spec.DeviceName && !i.over() }); i >= 0 {
		return f.incidents[i].message
	}
	return ""
}

// misallocated reports whether a claim's pod has a device of its previous allocation.
func (f findings) misallocated(record journal.Record) bool {
	for _, leftover := range f.leftovers {
		if leftover.Misallocated && leftover.Claim.UID == record.Claim.UID {
			return true
		}
	}
	return false
}
