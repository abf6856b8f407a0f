package nvidia

import (
	"fmt"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// The classes follow the immediate action in NVIDIA's Xid catalogue. An XID in
// none of these lists takes the GPU out of service: the catalogue asks for a
// reset, a reboot or support, or does not know the XID.
var (
	// applicationXIDs are a workload's everyday errors, which NVIDIA's device
	// plugin ignores too. The catalogue has a reset for 109, but leaves it to
	// NVML's recovery action to say when one is needed.
	applicationXIDs = []uint64{13, 31, 43, 45, 68, 109}
	// informationalXIDs have the action IGNORE. With them are 154, which repeats
	// the recovery action, and the notes on power smoothing, 162 to 165.
	informationalXIDs = []uint64{
		14, 37, 38, 44, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 154, 157, 160, 161, 162, 163, 164, 165,
	}
	// containedXIDs have the action RESTART_APP. Most are faults of one copy or
	// media engine; 94 is a memory error that the GPU has contained.
	containedXIDs = []uint64{
		8, 11, 25, 32, 39, 40, 41, 60, 69, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86, 88, 89, 94,
		96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135, 139,
	}
)

// harmless reports whether an XID is not worth anyone's attention.
func harmless(xid uint64) bool {
	return slices.Contains(applicationXIDs, xid) || slices.Contains(informationalXIDs, xid)
}

func contained(xid uint64) bool { return slices.Contains(containedXIDs, xid) }

// applyEvent makes an incident or an alarm of an XID that is not harmless.
func applyEvent(health *device.Health, card device.Address, event device.Event, config v1alpha1.Config) {
	xid := event.Code
	if slices.Contains(config.For(event.Model, card.Name).IgnoredXIDs, xid) {
		return
	}
	fault := device.Fault{Chip: card.Name, Code: fmt.Sprintf("xid-%d", xid)}
	if !contained(xid) {
		fault.Message = fmt.Sprintf("the GPU raised XID %d; %s, or run `kerf clear %s` if it is harmless",
			xid, resetRemedy(card.ID), card.Name)
		health.Alarms = append(health.Alarms, fault)
		return
	}
	incident := device.Incident{Fault: fault}
	where := ""
	if event.Instance != nil {
		instance := *event.Instance
		instance.Chip = card.Name
		incident.Instance = &instance
		where = fmt.Sprintf(" in %s at %d", instance.Profile, instance.Placement)
	}
	incident.Message = fmt.Sprintf("XID %d%s affects only the application that met it; restart that application", xid, where)
	health.Incidents = append(health.Incidents, incident)
}
