package v1alpha1

// The keys of the taints that Kerf puts on devices. The value gives the cause.
const (
	// TaintUnhealthy marks every device of a chip that has a fault.
	TaintUnhealthy = "kerf.dev/unhealthy"
	// TaintLinkDown marks a whole chip that cannot reach other chips or nodes.
	// A claim for work on one chip can tolerate it.
	TaintLinkDown = "kerf.dev/link-down"
	// TaintWithheld marks a device that could not be prepared now.
	TaintWithheld = "kerf.dev/withheld"
)

// AnnotationRetriedAt is the time at which kerf-controller last had the kubelet retry a pod.
const AnnotationRetriedAt = "kerf.dev/retried-at"

// What kubectl kerf sets and reads.
const (
	// TaintCordoned marks the devices of a chip that is out of service.
	TaintCordoned = "kerf.dev/cordoned"
	// TaintDefrag keeps room free while pods are moved.
	TaintDefrag = "kerf.dev/defrag"
	// AnnotationReason says, on the DeviceTaintRules of a cordon, why the chip is out of service.
	AnnotationReason = "kerf.dev/reason"
	// LabelChip names the chip of a DeviceTaintRule.
	LabelChip = "kerf.dev/chip"
	// LabelPurpose is cordoned or defrag on a DeviceTaintRule.
	LabelPurpose = "kerf.dev/purpose"
	// LabelRun tells the DeviceTaintRules of one run of defrag from those of another.
	LabelRun = "kerf.dev/run"
	// LabelMovable, if "true" on a pod or its namespace, lets defrag evict a Job's pod.
	LabelMovable = "kerf.dev/movable"
	// AnnotationDoNotMove, on a pod or its namespace, keeps defrag from evicting the
	// pod unless its value is "false". It outweighs LabelMovable, and may be a label too.
	AnnotationDoNotMove = "kerf.dev/do-not-move"
)
