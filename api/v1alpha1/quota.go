package v1alpha1

// The names under which a ResourceQuota caps the device memory that a namespace holds.
const (
	QuotaGPUMemory = "kerf.dev/gpu-memory"
	QuotaNPUMemory = "kerf.dev/npu-memory"
)

// GateQuota is the scheduling gate of a pod that has yet to be found within its namespace's quota.
const GateQuota = "kerf.dev/quota"

// ReasonOverQuota is the reason of the event on a pod that GateQuota holds back. Its message
// gives the budget, what is used and what the pod asks for.
const ReasonOverQuota = "OverQuota"
