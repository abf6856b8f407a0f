package cluster

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// SchedulerReport is what a pod's scheduler has said about the pod.
type SchedulerReport struct {
	// Message is the message of the condition PodScheduled.
	Message string
	// Ignored says that the pod names a scheduler other than the default one, which has never reported on the pod.
	Ignored bool
	// RefusedForDevices says that some node was refused for its devices. The scheduler
	// checks devices last, so that node has passed all other checks.
	RefusedForDevices bool
	// Unchecked are the reasons for refusal that this model cannot check, such as volumes.
	Unchecked []string
}

const noDevicesReason = "cannot allocate all claims"

var (
	// refusal captures kube-scheduler's reasons, without what it adds about preemption.
	refusal   = regexp.MustCompile(`^0/\d+ nodes are available: (.*?)\.(?: |$)`)
	nodeCount = regexp.MustCompile(`^\d+ `)
	quoted    = regexp.MustCompile(`"[^"]*"`)
	// checkedReason matches the reasons that this model checks itself, against the cluster as it is now.
	checkedReason = regexp.MustCompile(`(?i)^Insufficient (cpu|memory)$|Too many pods|taint|were unschedulable|Pod's node affinity|` +
		`NodeAffinity|resource ?claim|allocate|device`)
)

// SchedulerReport reads the pod's condition PodScheduled. It finds reasons only in a message that is worded
// as kube-scheduler words them.
func (c *Cluster) SchedulerReport(pod *Pod) SchedulerReport {
	report := SchedulerReport{Ignored: !pod.UsesDefaultScheduler()}
	for _, condition := range pod.Status.Conditions {
		// The condition of a gated pod comes from the API server, and outlasts the gates.
		if condition.Type == corev1.PodScheduled && condition.Reason != corev1.PodReasonSchedulingGated {
			report.Message = condition.Message
			report.Ignored = false
		}
	}
	report.RefusedForDevices = strings.Contains(report.Message, noDevicesReason)
	match := refusal.FindStringSubmatch(report.Message)
	if match == nil {
		return report
	}
	for reason := range strings.SplitSeq(match[1], ", ") {
		reason = nodeCount.ReplaceAllString(reason, "")
		resource, insufficient := strings.CutPrefix(reason, "Insufficient ")
		served := insufficient && c.ClassFor(corev1.ResourceName(resource)) != ""
		if !served && !checkedReason.MatchString(quoted.ReplaceAllString(reason, "")) {
			report.Unchecked = append(report.Unchecked, reason)
		}
	}
	return report
}

// SchedulingBlocker says what would evidently keep a pod waiting even if its devices were free, or returns "".
func (c *Cluster) SchedulingBlocker(pod *Pod) string {
	switch report := c.SchedulerReport(pod); {
	case report.Ignored:
		return "its scheduler, " + pod.Spec.SchedulerName + ", has not reported on it"
	case len(report.Unchecked) > 0 && !report.RefusedForDevices:
		return "the scheduler refuses it before looking at devices: " + strings.Join(report.Unchecked, ", ")
	}
	return ""
}
