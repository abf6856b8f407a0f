package explain

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

const queueGate = "kueue.x-k8s.io/admission"

// holding gives the namespace a budget, of which a pod holds 6Gi.
func holding(s scene, budget string) {
	s.AddQuota(v1alpha1.QuotaGPUMemory, budget)
	s.Run("holder", small, "gpu-0-1g-0")
}

func TestQuotaOfDevices(t *testing.T) {
	gated := func(s scene) clustertest.Pod { return s.Wait("p", small, 1).Gated(v1alpha1.GateQuota) }
	runCases(t, map[string]podCase{
		"over quota": {setUp: func(s scene) { holding(s, "10Gi"); gated(s) },
			cause: OverQuota, says: "budget allows 10Gi of kerf.dev/gpu-memory; 6Gi is used, 4Gi is left, and the pod asks for 6Gi"},
		"behind a pod that has passed the gate": {setUp: func(s scene) { holding(s, "12Gi"); s.Wait("passed", small, 1); gated(s) },
			cause: OverQuota, says: "12Gi is used"},
		"behind a pod that cannot start": {setUp: func(s scene) { holding(s, "12Gi"); s.Wait("huge", small, 1); gated(s) },
			cause: OverQuota, says: "Budget is kept for default/huge, which"},
		"beside a pod that a queue holds": {setUp: func(s scene) {
			holding(s, "12Gi")
			s.Wait("queued", small, 1).Gated(queueGate, v1alpha1.GateQuota)
			gated(s)
		}, cause: QuotaUnchecked, says: "probably not running"},
		"held by a queue too": {setUp: func(s scene) { holding(s, "0"); gated(s).Gated(queueGate) }, cause: NotDevices, says: queueGate},
		"the quota cannot be read": {setUp: func(s scene) { addEvent(s, gated(s).UID, v1alpha1.ReasonOverQuota, "Too much.") },
			cause: OverQuota, says: "last said: Too much"},
		"no claim yet":         {setUp: func(s scene) { withoutClaim(s).Gated(v1alpha1.GateQuota) }, cause: MissingClaim},
		"older than the quota": {setUp: func(s scene) { holding(s, "10Gi"); s.Wait("p", small, 1) }, cause: OverQuota, says: "6Gi is used"},
		"a quota that nothing enforces": {setUp: func(s scene) {
			holding(s, "10Gi")
			s.Quotas[0].Status.Used = nil
			s.Wait("p", gpu, 1)
		}, cause: Full},
	})
}

func TestRolloutThatIsStuckOnTheBudget(t *testing.T) {
	for name, test := range map[string]struct {
		budget, revision string
		stuck            bool
	}{
		"the old pod has the budget": {"12Gi", "2", true},
		"a further replica":          {"12Gi", "1", false},
		"too little even without it": {"10Gi", "2", false},
	} {
		s := newScene()
		holding(s, test.budget)
		s.Run("old", small, "gpu-0-1g-1").OfDeployment("web", "1")
		pod := s.Wait("p", small, 1).Gated(v1alpha1.GateQuota)
		pod.OfDeployment("web", test.revision)
		e := explainer(s)
		answer := e.ExplainPod(t.Context(), e.Pod(pod.Namespace, pod.Name))
		require.Equal(t, OverQuota, answer.Cause, name)
		if test.stuck {
			require.Regexp(t, "6Gi. The rollout of Deployment web is stuck: the pod needs the budget of default/old,", answer.Message)
			require.Contains(t, answer.Remedy, "maxUnavailable")
		} else {
			require.Contains(t, answer.Message, "It starts when enough is free", name)
		}
	}
}

func TestGatedPodWithoutController(t *testing.T) {
	for budget, cause := range map[string]Cause{"10Gi": OverQuota, "12Gi": QuotaUnchecked} {
		s := newScene()
		holding(s, budget)
		pod := s.Wait("p", small, 1).Gated(v1alpha1.GateQuota)
		addEvent(s, pod.UID, v1alpha1.ReasonOverQuota, "Out of date.")
		e := explainer(s)
		e.ControllerStopped = true
		answer := e.ExplainPod(t.Context(), e.Pod(pod.Namespace, pod.Name))
		require.Equal(t, cause, answer.Cause)
		require.Contains(t, answer.Remedy, "seems not to be running")
	}
}

func TestTemplateThatTheControllerCannotWrite(t *testing.T) {
	said := func(message string) func(scene) {
		return func(s scene) {
			pod := withoutClaim(s)
			addEvent(s, pod.UID, snapshot.ReasonClaimNotCreated, `resourceclaimtemplate "template" not found`)
			addEvent(s, pod.UID, snapshot.ReasonTemplateNotCreated, message)
		}
	}
	runCases(t, map[string]podCase{
		"no twin":              {setUp: said("no GPU can be shared"), cause: MissingClaim, says: "no GPU can be shared"},
		"a quota on templates": {setUp: said(quotaRefusal), cause: OverQuota, says: "The template for the pod's claim"},
	})
}
