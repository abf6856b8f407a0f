package device

import "slices"

// Health is what a card says of itself at one moment.
type Health struct {
	// Faults are reported for as long as they last.
	Faults []Fault `json:"faults,omitempty"`
	// Alarms are faults that are reported only once, so the caller must remember them.
	Alarms []Fault `json:"alarms,omitempty"`
	// LinkFaults are like Faults, but harm only work that spans chips or nodes.
	LinkFaults []Fault `json:"linkFaults,omitempty"`
	// Incidents are reported once, and leave the chip fit for new work.
	Incidents []Incident `json:"incidents,omitempty"`
	// RecoveryAction is what the vendor's driver says that the card needs. It tells
	// whether earlier alarms still matter.
	RecoveryAction RecoveryAction `json:"recoveryAction,omitempty"`
	// ResetDetectionCounter is a reading that only grows until the card is reset,
	// such as the energy consumed. It is 0 where the card has none.
	ResetDetectionCounter uint64 `json:"resetDetectionCounter,omitempty"`
}

// Fault is something that makes a chip unfit for new work.
type Fault struct {
	Chip string `json:"chip"`
	// Code becomes the value of the chip's taint, such as xid-79.
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Incident is a fault that the hardware has contained in one workload.
type Incident struct {
	Fault
	// Instance is the partition in which it happened. It is nil if the chip
	// is used whole, or the partition is unknown.
	Instance *Instance `json:"instance,omitempty"`
}

// Concerns reports whether the incident happened in the partition.
func (i Incident) Concerns(p Partition) bool {
	if i.Instance != nil {
		return i.Instance.Is(p)
	}
	return p.Whole() && slices.Contains(p.Chips, i.Chip)
}

// RecoveryAction is what a card needs before it can be trusted again.
type RecoveryAction string

const (
	// RecoveryUnknown means that the vendor's driver cannot tell.
	RecoveryUnknown RecoveryAction = ""
	// RecoveryNone means that the card needs nothing.
	RecoveryNone RecoveryAction = "none"
	// RecoveryReset means that the card needs a reset, or the node a reboot.
	RecoveryReset RecoveryAction = "reset"
)
