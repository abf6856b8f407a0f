package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/test/rig"
)

// selectorOf selects devices as the plugin groups them.
func selectorOf(d *cluster.Device) string {
	return fmt.Sprintf("device.attributes[device.driver].?profile.orValue('') == %q && device.attributes[device.driver].type == %q && device.attributes[device.driver].productName == %q",
		d.Attribute("profile"), d.Attribute("type"), d.Chips[0].Model)
}

func TestPluginAgreesWithTheAllocator(t *testing.T) {
	t.Parallel()
	for _, hardware := range []string{"h100-80:2,a30,l4", "310p3-duo", "910b4:2", "910c:policy=independent"} {
		t.Run(hardware, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, hardware)
			scheduler, random, causes := r.Scheduler(), rand.New(rand.NewPCG(1, 7)), map[explain.Cause]int{}
			for range 12 {
				s := rig.NewScene(r.Vendor.Driver)
				s.AddNode(rig.NodeName, r.Slices())
				devices := cluster.New(&s.Snapshot).Nodes[0].Devices
				var held []string
				for range random.IntN(12) {
					if d := devices[random.IntN(len(devices))]; scheduler.Fits(held, d.Name) {
						held = append(held, d.Name)
						s.Run(d.Name, rig.NodeName, d.Name, rig.Request("r", selectorOf(d), 1))
					}
				}
				tainted := devices[random.IntN(len(devices))].Name
				s.Taint(rig.NodeName, tainted, "example.com/broken", "")
				untainted := " && !(" + rig.Named(tainted) + ")"

				for i, v := range cluster.New(&s.Snapshot).Nodes[0].FreeCapacity() {
					selector := selectorOf(devices[slices.IndexFunc(devices, func(d *cluster.Device) bool { return d.Profile() == v.Profile && d.Chips[0].Model == v.Model })])
					granted := slices.Clone(held)
					for name := scheduler.Grant(granted, selector+untainted); name != ""; name = scheduler.Grant(granted, selector+untainted) {
						granted = append(granted, name)
					}
					require.Equal(t, len(granted)-len(held), v.Fit, "%s beside %v without %s", v.Profile, held, tainted)

					pod, claim := s.Wait(fmt.Sprint("pod", i), rig.Request("r", selector, 1))
					c := cluster.New(&s.Snapshot)
					answer := explain.Explainer{Cluster: c, NodeTimeout: time.Minute, Timeout: time.Hour}.ExplainPod(t.Context(), c.Pod(pod.Namespace, pod.Name))
					causes[answer.Cause]++
					switch {
					case v.Fit > 0:
						require.Equal(t, explain.NotDevices, answer.Cause)
					case scheduler.Grant(held, selector) != "":
						require.Equal(t, explain.Tainted, answer.Cause)
					case answer.Cause == explain.Fragmented:
						require.NotEmpty(t, answer.Blockers)
						left := slices.DeleteFunc(slices.Clone(held), func(name string) bool { return slices.Contains(answer.Blockers, "default/"+name) })
						require.NotEmpty(t, scheduler.Grant(left, selector+untainted), "without %v of %v", answer.Blockers, held)
					default:
						require.Contains(t, []explain.Cause{explain.Full, explain.Tainted}, answer.Cause)
					}

					plan := defrag.Find(t.Context(), c, nil, &defrag.Demand{Claims: append(s.Claims[:0:0], claim)}, defrag.Limits{Evictions: 3, Steps: 100_000})
					require.Equal(t, v.Fit > 0, plan.Room != nil && len(plan.Moves) == 0)
					requireSound(t, scheduler, held, tainted, plan)
				}
			}
			require.Positive(t, causes[explain.NotDevices])
			require.Positive(t, causes[explain.Full])
			t.Log(causes)
		})
	}
}

// requireSound asks the allocator whether all that a plan places fits.
func requireSound(t *testing.T, scheduler *rig.Scheduler, held []string, tainted string, plan defrag.Plan) {
	placed, after := plan.Room, slices.Clone(held)
	for _, move := range plan.Moves {
		require.Equal(t, move.From[0].Profile(), move.To[0].Profile())
		placed, after = append(placed, move.To...), slices.DeleteFunc(after, func(name string) bool { return name == move.From[0].Name })
	}
	for _, d := range placed {
		require.True(t, d.Name != tainted && scheduler.Fits(after, d.Name), "%s beside %v", d.Name, after)
		after = append(after, d.Name)
	}
}
