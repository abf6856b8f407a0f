package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/test/rig"
)

// TestPluginAgreesWithTheAllocator checks free, why and defrag against the upstream allocator,
// on the real slices of simulated chips with random claims and a random taint.
func TestPluginAgreesWithTheAllocator(t *testing.T) {
	t.Parallel()
	for _, hardware := range []string{"h100-80:2,a30,l4", "310p3-duo", "910b4:2", "910c:policy=independent"} {
		t.Run(hardware, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, hardware)
			scheduler, random := r.Scheduler(), rand.New(rand.NewPCG(1, 7))
			causes := map[explain.Cause]int{}
			for range 12 {
				node := newRandomNode(r, scheduler, random)
				for i, capacity := range cluster.New(&node.Snapshot).Nodes[0].FreeCapacity() {
					causes[node.checkProfile(t, fmt.Sprint("pod", i), capacity)]++
				}
			}
			require.Positive(t, causes[explain.NotDevices])
			require.Positive(t, causes[explain.Full])
		})
	}
}

// randomNode is a node with some held devices and one tainted device. Each claim is named after its device.
type randomNode struct {
	*rig.Scene
	scheduler *rig.Scheduler
	devices   []*cluster.Device
	held      []string
	tainted   string
}

func newRandomNode(r *rig.Rig, scheduler *rig.Scheduler, random *rand.Rand) *randomNode {
	n := &randomNode{Scene: rig.NewScene(r.Vendor.Driver), scheduler: scheduler}
	n.AddNode(rig.NodeName, r.Slices())
	n.devices = cluster.FilterDevices(cluster.New(&n.Snapshot).Nodes[0].Devices, (*cluster.Device).IsHardware)
	for range random.IntN(12) {
		if d := n.devices[random.IntN(len(n.devices))]; scheduler.Fits(n.held, d.Name) {
			n.held = append(n.held, d.Name)
			n.Run(d.Name, rig.NodeName, d.Name, rig.Request("r", selectorOf(d), 1))
		}
	}
	n.tainted = n.devices[random.IntN(len(n.devices))].Name
	n.Taint(rig.NodeName, n.tainted, "example.com/broken", "")
	return n
}

// selectorOf selects the devices of the same profile, type and model.
func selectorOf(d *cluster.Device) string {
	return fmt.Sprintf("%[1]s.?profile.orValue('') == %[2]q && %[1]s.type == %[3]q && %[1]s.productName == %[4]q",
		"device.attributes[device.driver]", d.Attribute("profile"), d.Type(), d.Model())
}

// grantUntainted returns the untainted device that the allocator grants beside the held ones, or "".
func (n *randomNode) grantUntainted(held []string, selector string) string {
	return n.scheduler.Grant(held, selector+" && !("+rig.Named(n.tainted)+")")
}

// checkProfile adds a pod that waits for a device of one profile, checks each answer about the pod, and returns its cause.
func (n *randomNode) checkProfile(t *testing.T, podName string, capacity cluster.FreeCapacity) explain.Cause {
	ofProfile := func(d *cluster.Device) bool { return d.Profile() == capacity.Profile && d.Model() == capacity.Model }
	selector := selectorOf(cluster.FilterDevices(n.devices, ofProfile)[0])

	granted := slices.Clone(n.held)
	for name := n.grantUntainted(granted, selector); name != ""; name = n.grantUntainted(granted, selector) {
		granted = append(granted, name)
	}
	require.Equal(t, len(granted)-len(n.held), capacity.Fit, "%s beside %v without %s", capacity.Profile, n.held, n.tainted)

	pod, claim := n.Wait(podName, rig.Request("r", selector, 1))
	c := cluster.New(&n.Snapshot)
	explainer := explain.Explainer{Cluster: c, NodeTimeout: time.Minute, Timeout: time.Hour}
	answer := explainer.ExplainPod(t.Context(), c.Pod(pod.Namespace, pod.Name))
	switch {
	case capacity.Fit > 0:
		require.Equal(t, explain.NotDevices, answer.Cause)
	case n.scheduler.Grant(n.held, selector) != "":
		require.Equal(t, explain.Tainted, answer.Cause)
	case answer.Cause == explain.Fragmented:
		require.NotEmpty(t, answer.Blockers)
		isBlocker := func(name string) bool { return slices.Contains(answer.Blockers, "default/"+name) }
		others := slices.DeleteFunc(slices.Clone(n.held), isBlocker)
		require.NotEmpty(t, n.grantUntainted(others, selector), "without %v of %v", answer.Blockers, n.held)
	default:
		require.Contains(t, []explain.Cause{explain.Full, explain.Tainted}, answer.Cause)
	}

	demand := &defrag.Demand{Claims: []*resourceapi.ResourceClaim{claim}}
	plan := defrag.Find(t.Context(), c, nil, demand, defrag.Limits{Evictions: 3, Steps: 100_000})
	require.Equal(t, capacity.Fit > 0, plan.Room != nil && len(plan.Moves) == 0)
	n.checkPlan(t, plan)
	return answer.Cause
}

// checkPlan asks the allocator whether every device that a plan places fits.
func (n *randomNode) checkPlan(t *testing.T, plan defrag.Plan) {
	placed, held := plan.Room, slices.Clone(n.held)
	for _, move := range plan.Moves {
		require.Equal(t, move.From[0].Profile(), move.To[0].Profile())
		placed = append(placed, move.To...)
		held = slices.DeleteFunc(held, func(name string) bool { return name == move.From[0].Name })
	}
	for _, d := range placed {
		require.True(t, d.Name != n.tainted && n.scheduler.Fits(held, d.Name), "%s beside %v", d.Name, held)
		held = append(held, d.Name)
	}
}
