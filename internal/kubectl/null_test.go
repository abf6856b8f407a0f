package kubectl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/internal/cluster/recommend"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
	"github.com/kerf-dra/kerf/internal/cluster/view"
)

// TestNoNullInASnapshotPanics sets each field of each object to null in turn, as an editor of a file might.
func TestNoNullInASnapshotPanics(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0").AddL4("gpu-1").Add910C(false)
	s.Run("runs", clustertest.Small, "gpu-0-1g-0")
	s.Run("fails", clustertest.Small, "gpu-0-1g-2").NotReady(v1alpha1.ReasonPrepareFailed, "no")
	waits := s.Wait("waits", clustertest.MIG, 1, clustertest.Selector("profile", "2g.12gb"))
	sameType := resourceapi.FullyQualifiedName("gpu.nvidia.com/type")
	waits.Claim.Spec.Devices.Constraints = []resourceapi.DeviceConstraint{{MatchAttribute: &sameType}}
	s.WaitForResources("limits", "nvidia.com/gpu")
	s.TaintRules = cordon.Rules(s.Chip(clustertest.GPUDriver, "gpu-1"))

	var file struct{ Items []any }
	require.NoError(t, json.Unmarshal(save(t, s), &file))
	// Each item is a file of its own, so that only the item with the null is decoded again.
	var parts []*snapshot.Snapshot
	for _, item := range file.Items {
		part, err := decodeItem(t, item)
		require.NoError(t, err)
		parts = append(parts, part)
	}
	for i := range file.Items {
		original := parts[i]
		withEachNull(file.Items[i:i+1], "", map[string]bool{}, func(path string) {
			require.NotPanics(t, func() {
				part, err := decodeItem(t, file.Items[i])
				if err == nil {
					parts[i] = part
					runEveryCommand(t, joinSnapshots(parts))
				}
			}, "null in item %d at %s", i, path)
		})
		parts[i] = original
	}
}

// withEachNull sets each value within a decoded JSON value to null in turn, and calls try with the value's path.
// A path has no indexes, so that a field is tried once, however many devices of a slice have the field.
func withEachNull(node any, path string, tried map[string]bool, try func(path string)) {
	visit := func(path string, value any, set func(any)) {
		if !tried[path] {
			tried[path] = true
			set(nil)
			try(path)
			set(value)
		}
		withEachNull(value, path, tried, try)
	}
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			visit(path+"."+key, value, func(other any) { node[key] = other })
		}
	case []any:
		for i, value := range node {
			visit(path+"[]", value, func(other any) { node[i] = other })
		}
	}
}

// decodeItem reads a saved snapshot that has one item, with the checks of --from.
func decodeItem(t *testing.T, item any) (*snapshot.Snapshot, error) {
	data, err := json.Marshal(item)
	require.NoError(t, err)
	file := fmt.Appendf(nil, `{"apiVersion": %q, "kind": "SnapshotList", "items": [%s]}`, v1alpha1.APIVersion, data)
	p := &plugin{IOStreams: genericiooptions.IOStreams{In: bytes.NewReader(file)}, from: "-"}
	return p.readSnapshot(t.Context())
}

func joinSnapshots(parts []*snapshot.Snapshot) *snapshot.Snapshot {
	all := &snapshot.Snapshot{}
	for _, part := range parts {
		all.Slices = append(all.Slices, part.Slices...)
		all.Claims = append(all.Claims, part.Claims...)
		all.Classes = append(all.Classes, part.Classes...)
		all.TaintRules = append(all.TaintRules, part.TaintRules...)
		all.Pods = append(all.Pods, part.Pods...)
		all.Nodes = append(all.Nodes, part.Nodes...)
		all.Namespaces = append(all.Namespaces, part.Namespaces...)
	}
	return all
}

// runEveryCommand computes and renders what map, free, claims, why, defrag and claim do, from one model.
func runEveryCommand(t *testing.T, s *snapshot.Snapshot) {
	ctx, c := t.Context(), cluster.New(s)
	p := &plugin{IOStreams: genericiooptions.IOStreams{Out: io.Discard, ErrOut: io.Discard}}
	for _, n := range c.Nodes {
		p.newPicture(false).drawNode(n, view.Chips(c, n))
		require.NoError(t, p.printFree(cluster.SumFreeCapacity(n.FreeCapacity()), false, false))
	}
	for _, claim := range c.Claims {
		require.NoError(t, p.printClaims([]view.Claim{view.NewClaim(c, claim)}, false))
	}
	e := explain.Explainer{Cluster: c, NodeTimeout: time.Minute, Timeout: time.Hour}
	require.NoError(t, p.printFindings(e.ExplainWaiting(ctx, clustertest.Namespace)))
	defrag.OtherRuns(s.TaintRules)
	if pod := c.Pod(clustertest.Namespace, "waits"); pod != nil {
		if demand, err := e.Demand(ctx, explain.Subject{Pod: pod}); err == nil {
			plan := defrag.Find(ctx, c, nil, demand, defrag.Limits{Evictions: 8, Steps: defrag.DefaultSteps})
			require.NoError(t, p.printPlan(plan, 8))
		}
	}
	if r, err := recommend.Claim(ctx, c, recommend.Options{Memory: "5Gi", Count: 1}); err == nil {
		require.NoError(t, p.printRecommendation(r))
	}
}
