package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomComputePolicy returns one of the forms that the API allows.
func randomComputePolicy(random *rand.Rand) *resourceapi.CapacityRequestPolicy {
	amount := func(text string) *resource.Quantity { return new(resource.MustParse(text)) }
	return pick(random, nil,
		&resourceapi.CapacityRequestPolicy{Default: amount("15")},
		&resourceapi.CapacityRequestPolicy{Default: amount("25"), ValidValues: []resource.Quantity{*amount("25"), *amount("50")}},
		&resourceapi.CapacityRequestPolicy{Default: amount("10"), ValidRange: &resourceapi.CapacityRequestPolicyRange{Min: amount("10")}},
		&resourceapi.CapacityRequestPolicy{
			Default: amount("5"), ValidRange: &resourceapi.CapacityRequestPolicyRange{Min: amount("5"), Step: amount("15"), Max: amount("50")},
		})
}

// randomTwins returns GPUs that can be whole, partitioned or shared. Some twins have other policies than Kerf's.
func randomTwins(random *rand.Rand) scene {
	s := clustertest.New().AddA30("gpu-0").AddTwin("gpu-0").AddTwin("gpu-0-2g-0").AddTwin("gpu-0-2g-2").AddT4("gpu-1")
	for _, d := range s.Slices[1].Spec.Devices {
		if compute, isTwin := d.Capacity[v1alpha1.CapacityCompute]; isTwin && random.IntN(2) == 0 {
			compute.RequestPolicy = randomComputePolicy(random)
			d.Capacity[v1alpha1.CapacityCompute] = compute
		}
	}
	return s
}

func waitAtRandom(s scene, name string, random *rand.Rand) clustertest.Pod {
	if random.IntN(5) == 0 {
		return s.Wait(name, pick(random, clustertest.GPU, clustertest.MIG), 1)
	}
	pod := s.Wait(name, pick(random, clustertest.SharedGPU, clustertest.SharedMIG), pick[int64](random, 1, 1, 1, 2))
	amounts := map[resourceapi.QualifiedName]resource.Quantity{}
	if memory := pick(random, "", "1", "1G", "1Gi", "1500Mi", "2Gi", "6Gi", "12Gi", "20Gi", "25Gi"); memory != "" {
		amounts[v1alpha1.CapacityMemory] = resource.MustParse(memory)
	}
	if compute := pick(random, "", "", "0", "7", "20", "50", "60", "101"); compute != "" {
		amounts[v1alpha1.CapacityCompute] = resource.MustParse(compute)
	}
	if len(amounts) > 0 {
		pod.Request().Capacity = &resourceapi.CapacityRequirements{Requests: amounts}
	}
	return pod
}

func describeGrant(devices []*cluster.Device) (grants []string) {
	for _, d := range devices {
		grants = append(grants, fmt.Sprint(d.Name, d.Amounts()))
	}
	return grants
}

// TestSharesAgreeWithTheAllocator lets claims come and go. The model must predict the devices and the amounts of each,
// and must arrive at the same counters by releasing a claim as by being built without it.
func TestSharesAgreeWithTheAllocator(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := randomTwins(random)
		for step := range 30 {
			if c := s.Cluster(); len(s.Claims) > 0 && random.IntN(4) == 0 {
				ended := pick(random, c.Claims...)
				for _, d := range ended.HeldDevices {
					c.Nodes[0].FreeCounters.Release(d)
				}
				s.Claims = slices.DeleteFunc(s.Claims, func(claim *resourceapi.ResourceClaim) bool { return claim == ended.ResourceClaim })
				require.Equal(t, s.Cluster().Nodes[0].FreeCounters, c.Nodes[0].FreeCounters, "seed %d, step %d", seed, step)
				continue
			}
			pod := waitAtRandom(s, fmt.Sprint("p", step), random)
			c, wanted := s.Cluster(), cluster.Alternatives(pod.Claim.Spec.Devices.Requests[0])[0]
			n := c.Nodes[0]
			selected, err := c.Select(t.Context(), n.Devices, wanted)
			require.NoError(t, err)
			predicted := n.FreeCounters.FirstFit(cluster.AsRequested(selected, wanted))
			allocations, err := c.Allocate(t.Context(), n, []*resourceapi.ResourceClaim{pod.Claim}, cluster.SimulateOptions{})
			require.NoError(t, err)
			require.Equal(t, len(allocations) > 0, int64(len(predicted)) >= wanted.Count, "seed %d, step %d", seed, step)
			outcomes[fmt.Sprint(wanted.DeviceClassName, len(allocations))]++
			if len(allocations) == 0 {
				s.Claims = s.Claims[:len(s.Claims)-1]
				continue
			}
			pod.Claim.Status.Allocation = &allocations[0]
			granted := s.Cluster().Claim(pod.Namespace, pod.Name).HeldDevices
			require.Equal(t, describeGrant(granted), describeGrant(predicted[:wanted.Count]), "seed %d, step %d", seed, step)
			require.True(t, predicted[0].Published().HasRoom(), "seed %d, step %d", seed, step)
		}
	}
	require.Len(t, outcomes, 8, "each class must be granted and refused: %v", outcomes)
}

func TestIdleTwinsAreNoHardware(t *testing.T) {
	plain, twinned := clustertest.New().AddA30("gpu-0").AddA30("gpu-1"), clustertest.New().AddA30("gpu-0").AddA30("gpu-1")
	twinned.AddTwin("gpu-0").AddTwin("gpu-1").AddTwin("gpu-0-2g-2")
	for _, s := range []scene{plain, twinned} {
		s.Run("a", clustertest.Small, "gpu-0-1g-0")
	}
	want, got := plain.Cluster(), twinned.Cluster()
	require.Equal(t, want.Nodes[0].FreeCapacity(), got.Nodes[0].FreeCapacity())
	require.Equal(t, want.Profiles(), got.Profiles())
	require.Len(t, got.Nodes[0].Chips, 2)
	for i, chip := range got.Nodes[0].Chips {
		require.Equal(t, want.Nodes[0].Chips[i].FreeMemory(), chip.FreeMemory())
		require.Len(t, chip.Layout().Segments, len(want.Nodes[0].Chips[i].Layout().Segments))
	}
}

func TestShareCapacity(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0").AddT4("gpu-1").AddT4("gpu-2").AddT4("gpu-3").AddT4("gpu-4")
	s.RunShare("a", "gpu-0", 6, 20)
	s.RunShare("b", "gpu-1", 12, 0)
	for i := range clustertest.MaxShares {
		s.RunShare(fmt.Sprint("tiny-", i), "gpu-2", 1, 0)
	}
	s.Run("whole", clustertest.GPU, "gpu-3")
	s.Taint("gpu-4", v1alpha1.TaintUnhealthy, "xid-79")
	n := s.Cluster().Nodes[0]
	want := cluster.ShareCapacity{
		Node: clustertest.Node, Driver: clustertest.GPUDriver, Model: "Tesla T4", Profile: cluster.Whole,
		Enforcement: cluster.Enforcement{Memory: v1alpha1.MechanismCgroup, Compute: v1alpha1.MechanismMPS},
		FreeMemory:  14 * gib, LargestMemory: 10 * gib, LargestCompute: 80, InUse: 3, Held: 2 + clustertest.MaxShares,
		OutOfShares: 10 * gib,
	}
	require.Equal(t, []cluster.ShareCapacity{want}, n.ShareCapacity())
	whole := n.FreeCapacity()[0]
	require.Equal(t, []int{0, 1, 0}, []int{whole.Fit, whole.Held, int(whole.Stranded)})
}
