package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// UsageFormat is the format of the UsageRecords and UsageReports that this release writes, and the newest that it reads.
	UsageFormat = 1
	// UsageRetentionDays is how long a day's totals are kept after the day has ended.
	UsageRetentionDays = 400
	// CurrentUsageRecord is the name of the UsageRecord of the day that is being accounted.
	CurrentUsageRecord = "current"
	// LabelUsageMonth is on each UsageReport, and on the UsageRecord of each finished day. Its value is like 2026-12.
	LabelUsageMonth = "kerf.dev/month"
	// LabelUsageCopied marks a UsageRecord whose totals have been copied to the namespaces' UsageReports.
	LabelUsageCopied = "kerf.dev/copied"
)

// UsageRecord has what all namespaces held of Kerf's devices on one day. A finished day's record is named after its
// date, and its totals never change. `kubectl kerf usage` adds the records up.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name=Until,type=string,JSONPath=`.day.until`
type UsageRecord struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Format rises when an earlier release would misread the object. No release overwrites a format newer than its own.
	Format int32    `json:"format"`
	Day    UsageDay `json:"day"`
	// Checkpoint is set in the record "current". It is stored with the totals, so that the two always agree.
	Checkpoint *UsageCheckpoint `json:"checkpoint,omitempty"`
}

// UsageRecordList is a list of UsageRecords.
//
// +kubebuilder:object:root=true
type UsageRecordList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []UsageRecord `json:"items"`
}

// UsageReport is a copy of one namespace's totals of one month, for those who may read only that namespace.
//
// +kubebuilder:object:root=true
type UsageReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Format is as in a UsageRecord.
	Format int32 `json:"format"`
	// Days are those on which the namespace held a device, in order.
	Days []UsageDay `json:"days,omitempty"`
}

// UsageReportList is a list of UsageReports.
//
// +kubebuilder:object:root=true
type UsageReportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []UsageReport `json:"items"`
}

// UsageDay has the totals of one day in UTC.
//
// +kubebuilder:object:generate=true
type UsageDay struct {
	// From is the day's start, or the later time at which accounting began.
	From metav1.MicroTime `json:"from"`
	// Until is the time up to which the day has been accounted.
	Until metav1.MicroTime `json:"until"`
	// UnobservedMillis is the time in which claims could come and go unseen. The totals lack such claims.
	UnobservedMillis int64 `json:"unobservedMillis,omitempty"`
	// LabelKeys are the labels that were recorded throughout the day.
	LabelKeys  []string         `json:"labelKeys,omitempty"`
	Namespaces []NamespaceUsage `json:"namespaces,omitempty"`
}

// NamespaceUsage has one namespace's totals of a day.
//
// +kubebuilder:object:generate=true
type NamespaceUsage struct {
	// Name is "(other)" for the sum of the namespaces for which the day had no room.
	Name string `json:"name"`
	// UID tells the namespace from others that have had its name. It is empty if the namespace had gone already.
	UID  types.UID  `json:"uid,omitempty"`
	Rows []UsageRow `json:"rows"`
}

// UsageRow has the totals of the devices that agree in model, size and labels.
//
// +kubebuilder:object:generate=true
type UsageRow struct {
	// Model is "(unknown)" if no ResourceSlice described the device, and "(other)" if the row stands for several models.
	Model string `json:"model"`
	// Size is "whole", "pair", a profile, "share", or a profile and " share". It can be "(unknown)" or "(other)" too.
	Size string `json:"size"`
	// Labels are the recorded labels of the namespace, or else of the pod.
	Labels map[string]string `json:"labels,omitempty"`
	// Folded says that the row stands for several, and has only the labels that they had in common.
	Folded bool `json:"folded,omitempty"`

	UsageAmounts `json:",inline"`
}

// UsageAmounts are what is added up.
type UsageAmounts struct {
	// DeviceMillis counts each whole chip, partition and share as one.
	DeviceMillis int64 `json:"deviceMillis,omitempty"`
	// ChipMillis counts a partition or a share as its fraction of the chip's memory.
	ChipMillis int64 `json:"chipMillis,omitempty"`
	// MemoryMiBSeconds is the devices' memory, multiplied by the time.
	MemoryMiBSeconds int64 `json:"memoryMiBSeconds,omitempty"`
	// UnobservedDeviceMillis is device time for which claims may have been allocated. It is in none of the other amounts.
	UnobservedDeviceMillis int64 `json:"unobservedDeviceMillis,omitempty"`
}

// UsageCheckpoint is what kerf-controller needs to go on accounting after a restart.
//
// +kubebuilder:object:generate=true
type UsageCheckpoint struct {
	// ClaimsVersion and PodsVersion are the resourceVersions from which to watch for what has happened since.
	ClaimsVersion string `json:"claimsVersion,omitempty"`
	PodsVersion   string `json:"podsVersion,omitempty"`
	// Salt is a random text, which keeps tenants from choosing claims whose hashes in Held collide.
	Salt string `json:"salt,omitempty"`
	// Held has the claims that were allocated at ClaimsVersion. A claim that has ended no longer says what it had.
	Held []HeldClaims `json:"held,omitempty"`
	// Partial says that Held had no room for all claims.
	Partial bool `json:"partial,omitempty"`
}

// HeldClaims are allocated claims that are charged alike.
//
// +kubebuilder:object:generate=true
type HeldClaims struct {
	UsageCharge `json:",inline"`
	// Claims has, for each claim, the first six bytes of the SHA-256 of the salt followed by NAMESPACE/NAME.
	Claims []byte `json:"claims"`
}

// UsageCharge says to whom a claim is charged, and for what.
//
// +kubebuilder:object:generate=true
type UsageCharge struct {
	Namespace    string            `json:"namespace"`
	NamespaceUID types.UID         `json:"namespaceUID,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	Devices      []ChargedDevices  `json:"devices"`
}

// ChargedDevices are a claim's devices of one model and size. The amounts are those of all of them together.
type ChargedDevices struct {
	Model string `json:"model"`
	Size  string `json:"size"`
	Count int64  `json:"count"`
	// MicroChips are millionths of a chip.
	MicroChips  int64 `json:"microChips,omitempty"`
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
}
