// Package journal stores what Kerf intends for each device of each claim. It
// is written before the hardware is touched, so after a crash it names
// everything that Kerf may have made.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/device"
)

// Version is the format that this Kerf writes. Adding a field that older
// versions can ignore does not change it.
const Version = 1

// Phase is how far a device has come.
type Phase string

const (
	// Preparing devices may exist in part, and no container has had them.
	Preparing Phase = "preparing"
	// Prepared devices must exist until their claim is over.
	Prepared Phase = "prepared"
	// Releasing devices must go.
	Releasing Phase = "releasing"
)

// Claim identifies a ResourceClaim.
type Claim struct {
	UID       types.UID `json:"uid"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
}

func (c Claim) String() string { return c.Namespace + "/" + c.Name }

// Record is one device of one claim.
type Record struct {
	Claim     Claim            `json:"claim"`
	Phase     Phase            `json:"phase"`
	Partition device.Partition `json:"partition"`
	// ConsumesCounters is what the device was published to cost.
	ConsumesCounters device.CounterSets `json:"costs,omitempty"`
	// Admin access only looks at a device: it costs, makes and owns nothing.
	Admin bool `json:"admin,omitempty"`
	// BootID is the boot in which Kerf found the partition's place empty and
	// set out to fill it. What is there in another boot is someone else's.
	BootID string `json:"boot,omitempty"`
	// CreatedAt is when Kerf last set out to make the partition.
	CreatedAt time.Time `json:"made,omitzero"`
	// HostRestoreDeadline is how long after a reboot the host may still make the
	// partition again. The record stays until then, even if released.
	HostRestoreDeadline time.Time `json:"replayUntil,omitzero"`
	// WasPrepared marks a released device that was prepared, until Kerf has
	// destroyed its partition.
	WasPrepared bool `json:"served,omitempty"`
	// FormerIDs are ids that the partition had before it was remade. A
	// container that restarts still asks for them.
	FormerIDs []int `json:"formerIDs,omitempty"`
	// Requests are those under which the kubelet knows the device. They are
	// kept only for a named claim, which can be allocated more than once.
	Requests []string `json:"requests,omitempty"`
	// CDIAliases are the CDI names of the devices that this one has replaced
	// in its claim. The kubelet still asks for those.
	CDIAliases []string `json:"cdiAliases,omitempty"`
	// HeldSince is set while a released partition is kept for a force-deleted
	// pod, whose containers may still be running on it.
	HeldSince time.Time `json:"heldSince,omitzero"`
}

// Kind says what Kerf does to the hardware for a record.
type Kind string

const (
	// WholeChip is one or more undivided chips. Kerf switches their mode, and creates nothing.
	WholeChip Kind = "whole chip"
	// DynamicPartition is a partition that Kerf creates for the claim, and destroys afterwards.
	DynamicPartition Kind = "dynamic partition"
	// Preexisting is a device that someone else has set up: one of a static card, or a
	// partition that another driver has left. Kerf neither creates nor destroys it.
	Preexisting Kind = "preexisting"
	// AdminAccess only looks at a device. It takes no room, and changes nothing.
	AdminAccess Kind = "admin access"
)

// Kind returns the record's kind, which follows from its stored flags.
func (r Record) Kind() Kind {
	switch {
	case r.Admin:
		return AdminAccess
	case r.Partition.Static:
		return Preexisting
	case r.Partition.Whole():
		return WholeChip
	default:
		return DynamicPartition
	}
}

// MayBeInUse reports whether containers may be running on the device.
func (r Record) MayBeInUse() bool { return r.Phase == Prepared || r.OnHold() }

// OnHold reports whether a released partition must not be destroyed yet.
func (r Record) OnHold() bool { return !r.HeldSince.IsZero() }

// AwaitsHostRestore reports whether the host may still make the partition again.
func (r Record) AwaitsHostRestore() bool { return time.Now().Before(r.HostRestoreDeadline) }

// key is the same for all versions of a record.
func (r Record) key() string {
	return fmt.Sprintf("%s_%s_%s", r.Partition.Card.Name, r.Claim.UID, r.Partition.DeviceName)
}

// entry is one version of a record. The one with the highest serial counts.
type entry struct {
	Record
	Serial uint64 `json:"serial"`
}

// envelope is an entry's line. The checksum is over the record's bytes as
// stored, so fields that a reader does not know cannot break it.
type envelope struct {
	Version  int             `json:"version"`
	Checksum uint32          `json:"crc32"`
	Record   json.RawMessage `json:"record"`
}

func encode(e entry) ([]byte, error) {
	body, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	return json.Marshal(envelope{Version: Version, Checksum: crc32.ChecksumIEEE(body), Record: body})
}

func decode(data []byte) (entry, error) {
	var stored envelope
	// A later format may have changed the other fields' types.
	err := json.Unmarshal(data, &stored)
	switch {
	case stored.Version > Version:
		return entry{}, fmt.Errorf("format %d is that of a newer Kerf", stored.Version)
	case err != nil:
		return entry{}, err
	case stored.Version != Version:
		return entry{}, fmt.Errorf("unknown format %d", stored.Version)
	case stored.Checksum != crc32.ChecksumIEEE(stored.Record):
		return entry{}, errors.New("wrong checksum")
	}
	var e entry
	if err := json.Unmarshal(stored.Record, &e); err != nil {
		return entry{}, err
	}
	switch e.Phase {
	case Preparing, Prepared, Releasing:
		return e, nil
	}
	return entry{}, fmt.Errorf("unknown phase %q", e.Phase)
}
