package defrag

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestCheckOfAPlanIgnoresTheSchedulersReport(t *testing.T) {
	s := newContest()
	s.waiter.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		Message: "0/2 nodes are available: 1 node(s) didn't match PersistentVolume's node affinity, 1 node(s) had untolerated taint(s).",
	}}
	preempt := Allow{Preemption: true}
	require.Equal(t, "no plan", summary(makeRoom(t, s.Scene, preempt, Policy{})))
	require.Equal(t, "preempt a", summary(makeRoom(t, s.Scene, preempt, Policy{IgnoreSchedulerReport: true})))
}
