package explain

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
)

// withSchedulerReport corrects an answer that blames the devices, if the scheduler has other reasons to refuse the pod.
// Where the scheduler only may have such reasons, the answer gains a caution.
func (e Explainer) withSchedulerReport(pod *cluster.Pod, a Answer) Answer {
	crowded := a.Cause == Full || a.Cause == Fragmented
	if !crowded && a.Cause != Tainted && a.Cause != PoolUnusable {
		return a
	}
	report := e.SchedulerReport(pod)
	if blocker := e.SchedulingBlocker(pod); blocker != "" {
		message := "Free devices would not start the pod, since " + asSentence(blocker)
		if !report.Ignored {
			message += " " + asSentence(schedulerSays(pod))
		}
		return Answer{Cause: NotDevices, Groups: a.Groups, Remedy: blockerRemedy(pod, report),
			Message: fmt.Sprintf("%s Its devices are not to be had either (%s).", message, a.Cause)}
	}
	if !crowded {
		return a
	}
	switch {
	case len(report.Unchecked) > 0 || defrag.HasUnmodelledConstraints(pod):
		a.Message += " Whether volumes, host ports, pod affinity, spreading or another check of the scheduler would keep the pod " +
			"off that node cannot be told. " + asSentence(schedulerSays(pod))
	case report.Message != "" && !report.RefusedForDevices:
		a.Message += " That may not be all. " + asSentence(schedulerSays(pod))
	}
	return a
}

// blockerRemedy says what to do for a pod that has a SchedulingBlocker.
func blockerRemedy(pod *cluster.Pod, report cluster.SchedulerReport) string {
	if report.Ignored {
		return "Check that this scheduler runs and has admitted the pod, or create the pod without its schedulerName."
	}
	return "Resolve what the scheduler names first. " + seePodEvents(pod)
}

// schedulerSays quotes the scheduler's last message about the pod.
func schedulerSays(pod *cluster.Pod) string {
	if message := pod.Condition(corev1.PodScheduled).Message; message != "" {
		return "The scheduler last said: " + message
	}
	if !pod.UsesDefaultScheduler() {
		return "Its scheduler, " + pod.Scheduler() + ", has not reported on it."
	}
	return "The scheduler has not reported on it."
}
