package view

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

func requireJSON(t *testing.T, want string, view any) {
	t.Helper()
	data, err := json.Marshal(view)
	require.NoError(t, err)
	require.JSONEq(t, want, string(data))
}

func TestChipAndClaim(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Run("p", clustertest.Small, "gpu-0-1g-0").NotReady(v1alpha1.ReasonLost, "gone")
	s.Taint("gpu-0-1g-0", v1alpha1.TaintLinkDown, "fabric")
	c := s.Cluster()
	requireJSON(t, `[{"node": "node", "name": "gpu-0", "model": "NVIDIA A30", "units": 4, "taints": ["kerf.dev/link-down=fabric"],
		"segments": [
			{"start": 0, "size": 1, "state": "held", "device": "gpu-0-1g-0", "profile": "1g.6gb",
				"namespace": "default", "claim": "p", "pods": ["p"]},
			{"start": 1, "size": 3, "state": "free"}]}]`, Chips(c, c.Nodes[0]))
	requireJSON(t, `{"namespace": "default", "name": "p", "pods": ["p"], "phase": "Failed", "reason": "Lost: gone",
		"devices": [{"pool": "node", "name": "gpu-0-1g-0", "profile": "1g.6gb", "memoryBytes": 6442450944}],
		"taints": ["kerf.dev/link-down=fabric"]}`, NewClaim(c, c.Claims[0]))

	c.Gaps = snapshot.Gaps{{Resource: snapshot.Claims, Except: "default"}}
	require.Equal(t, cluster.Unknown, Chips(c, c.Nodes[0])[0].Segments[1].State)
}

func TestPlan(t *testing.T) {
	requireJSON(t, `{"room": [], "moves": [], "stoppedShort": true}`, NewPlan(defrag.Plan{StoppedShort: true}))

	s := clustertest.New().AddA30("gpu-0").AddA30("gpu-1").AddOther("gpu-0")
	s.Run("a", clustertest.Small, "gpu-0-1g-0")
	s.Run("b", clustertest.Small, "gpu-1-1g-0")
	demand := &defrag.Demand{Profile: cluster.Whole, Model: "A30"}
	plan := defrag.Find(t.Context(), s.Cluster(), nil, demand, defrag.Limits{Evictions: 1, Steps: 10_000})
	requireJSON(t, `{"room": ["node/gpu.nvidia.com/gpu-0"],
		"moves": [{"pod": "default/a", "from": ["node/gpu.nvidia.com/gpu-0-1g-0"], "to": ["node/gpu-1-1g-1"]}]}`, NewPlan(plan))
}

func TestWhyNamesGapsOnlyIfTheyMatter(t *testing.T) {
	s := clustertest.New()
	s.Wait("p", clustertest.GPU, 1)
	gaps := snapshot.Gaps{{Resource: snapshot.Nodes}, {Resource: snapshot.Budgets}}
	requireJSON(t, `{"cause": "None", "message": "Runs."}`, NewWhy(gaps, explain.Answer{Cause: explain.None, Message: "Runs."}, nil))
	requireJSON(t, `{"items": []}`, NewWaiting(gaps, nil, nil))

	findings := []explain.Finding{{Pods: s.Cluster().PendingPods("default"), Answer: explain.Answer{Cause: explain.Unknown, Message: "?"}}}
	requireJSON(t, `{"missing": [{"resource": "nodes"}],
		"items": [{"namespace": "default", "name": "p", "cause": "Unknown", "message": "?"}]}`,
		NewWaiting(gaps, findings, nil))
}
