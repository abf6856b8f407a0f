package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeLoadPath is where the node driver serves its NodeLoad as JSON, on the port of its metrics.
const NodeLoadPath = "/load"

// NodeLoad says how busy the chips of one node are.
type NodeLoad struct {
	Chips []ChipLoad `json:"chips"`
}

// ChipLoad is the latest reading of one chip.
type ChipLoad struct {
	Driver string `json:"driver"`
	Chip   string `json:"chip"`
	// Time is when the chip was read.
	Time metav1.Time `json:"time"`
	Load `json:",inline"`

	TemperatureCelsius *int32 `json:"temperatureCelsius,omitempty"`
	PowerMilliwatts    *int64 `json:"powerMilliwatts,omitempty"`

	// Devices has an entry for each whole chip, partition and share that is prepared for a claim.
	Devices []DeviceLoad `json:"devices,omitempty"`
}

// DeviceLoad is the latest reading of what one claim has of one device.
type DeviceLoad struct {
	Device    string   `json:"device"`
	ShareID   string   `json:"shareID,omitempty"`
	Namespace string   `json:"namespace"`
	Claim     string   `json:"claim"`
	Pods      []string `json:"pods,omitempty"`
	Load      `json:",inline"`

	// IdleSince is the first of an unbroken series of readings that show no work. It is
	// absent while the device is busy, and where the hardware does not tell.
	IdleSince *metav1.Time `json:"idleSince,omitempty"`
}

// Load has the figures that a chip, a partition and a share have in common. A figure that the hardware does not give is absent.
//
// +kubebuilder:object:generate=true
type Load struct {
	UtilizationPercent *int32 `json:"utilizationPercent,omitempty"`
	MemoryUsedBytes    *int64 `json:"memoryUsedBytes,omitempty"`
}
