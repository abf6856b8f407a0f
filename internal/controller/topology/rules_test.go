package topology

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/vendors"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const npu, gpu = clustertest.NPU, clustertest.GPU

// chips are some like chips of a node. A group is both a ring and a card.
type chips struct {
	driver, model, topology string
	count, groupSize        int
}

var (
	rings910A = chips{npu, "Ascend910A", "910a", 8, 4}
	cards300T = chips{npu, "Ascend910A", "none", 8, 1}
	mesh910B  = chips{npu, "Ascend910B3", "910b", 8, 8}
	box16     = chips{npu, "Ascend910B2", "910b", 16, 8}
	dies910C  = chips{npu, "Ascend910C", "910c", 16, 2}
)

func gpus(model string, count int) chips { return chips{gpu, model, "", count, 1} }

type scene struct{ *clustertest.Scene }

// newScene returns a cluster with one node for each argument.
func newScene(nodes ...chips) scene {
	s := scene{clustertest.New()}
	for _, node := range nodes {
		s.addNode(node)
	}
	return s
}

func (s scene) addNode(all ...chips) scene {
	name := fmt.Sprint("node-", len(s.Slices))
	slice := &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourceapi.ResourceSliceSpec{
		Driver: all[0].driver, NodeName: &name, Pool: resourceapi.ResourcePool{Name: name, ResourceSliceCount: 1},
	}}
	kind, _, _ := strings.Cut(all[0].driver, ".")
	for _, c := range all {
		for i := range c.count {
			group := resourceapi.DeviceAttribute{IntValue: new(int64(i / c.groupSize))}
			slice.Spec.Devices = append(slice.Spec.Devices, resourceapi.Device{
				Name: fmt.Sprint(kind, "-", len(slice.Spec.Devices)),
				Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{
					"type": {StringValue: &kind}, "productName": {StringValue: &c.model}, "topology": {StringValue: &c.topology},
					"hccsGroup": group, "card": group, "hccsIndex": {IntValue: new(int64(i % c.groupSize))},
				},
				Capacity: map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{"memory": {Value: resource.MustParse("32Gi")}},
			})
		}
	}
	s.Slices = append(s.Slices, slice)
	return s
}

func (s scene) view() *model.View {
	return &model.View{Cluster: s.Cluster(), Drivers: vendors.Drivers()}
}

// countsWith returns the counts for which the rules have a key of some kind.
func countsWith(rules map[string]string, key, class string) (counts []int) {
	for count := range 33 {
		if _, found := rules[fmt.Sprintf("%s%d.%s", key, count, class)]; found {
			counts = append(counts, count)
		}
	}
	return counts
}

func TestRulesFollowTheHardware(t *testing.T) {
	for name, test := range map[string]struct {
		nodes              []chips
		converted, matched []int
		sizes              string
	}{
		"910A":          {[]chips{rings910A}, []int{2, 4}, []int{2, 4}, "1,2,4,8"},
		"300T":          {[]chips{cards300T}, nil, nil, ""},
		"910B":          {[]chips{mesh910B}, nil, nil, "1,2,3,4,5,6,7,8,10,12,14,16"},
		"Box16":         {[]chips{box16}, []int{2, 3, 4, 5, 6, 7, 8, 10, 12, 14}, []int{2, 3, 4, 5, 6, 7, 8}, "1,2,3,4,5,6,7,8,10,12,14,16"},
		"910C":          {[]chips{dies910C}, []int{2, 4, 6, 8, 10, 12, 14}, []int{2}, "1,2,4,6,8,10,12,14,16"},
		"910A and 300T": {[]chips{rings910A, cards300T}, []int{2, 3, 4, 5, 6, 7}, nil, ""},
		"910A and 910B": {[]chips{rings910A, mesh910B}, []int{2, 3, 4, 5, 6, 7}, []int{2, 3, 4, 5, 6, 7}, "1,2,3,4,5,6,7,8,10,12,14,16"},
		"910A and 910C": {[]chips{rings910A, dies910C}, []int{2, 4, 6, 8, 10, 12, 14}, nil, "1,2,4,6,8,10,12,14,16"},
	} {
		rules := Rules(t.Context(), newScene(test.nodes...).view(), nil)
		assert.Equal(t, test.converted, countsWith(rules, keyTemplate, npu), name)
		assert.Equal(t, test.matched, countsWith(rules, keyMatch, npu), name)
		assert.Equal(t, test.sizes, rules[keySizes+npu], name)
	}
}

func TestOnlyANodeOfMixedModelsGivesGPUsRules(t *testing.T) {
	s := newScene(gpus("L4", 2), gpus("H100", 1))
	require.Equal(t, map[string]string{keyHardware: "{}"}, Rules(t.Context(), s.view(), nil))

	rules := Rules(t.Context(), s.addNode(gpus("L4", 1), gpus("H100", 3)).view(), nil)
	require.Equal(t, []int{2, 3}, countsWith(rules, keyTemplate, gpu), "no node has four of one model")
	require.Equal(t, "kerf-nvidia-2x.gpu.nvidia.com", rules["template.2.gpu.nvidia.com"])
	require.Equal(t, "gpu.nvidia.com/productName", rules["match.2.gpu.nvidia.com"])
	require.Equal(t, gpu, rules["class.nvidia.com_gpu"])
	require.Equal(t, gpu, rules["class.deviceclass.resource.kubernetes.io_gpu.nvidia.com"])
}

func TestOnlyOneVNPUIsAllowed(t *testing.T) {
	s := scene{clustertest.New().Add310P("npu-0")}
	rules := Rules(t.Context(), s.view(), nil)
	require.Equal(t, "1", rules[keySizes+clustertest.VNPU])
	require.Contains(t, rules[keyRefusal+clustertest.VNPU], "only one vNPU")
}

func TestDevicePluginCountsWhileItOffersSomething(t *testing.T) {
	s := newScene(rings910A)
	for amount, want := range map[string]string{"8": "true", "0": ""} {
		s.Nodes[0].Status.Allocatable[corev1.ResourceName("huawei.com/Ascend910")] = resource.MustParse(amount)
		require.Equal(t, want, Rules(t.Context(), s.view(), nil)["device-plugin.huawei.com_Ascend910"])
	}
}

func TestPoolsAtZeroKeepTheirRules(t *testing.T) {
	before := Rules(t.Context(), newScene(rings910A, mesh910B, dies910C).view(), nil)
	require.Equal(t, before, Rules(t.Context(), newScene(dies910C, rings910A).view(), before))
	require.Equal(t, before, Rules(t.Context(), newScene().view(), before))

	withoutClasses := newScene()
	withoutClasses.Classes = nil
	require.Equal(t, []string{keyHardware}, slices.Collect(maps.Keys(Rules(t.Context(), withoutClasses.view(), before))))
}

func TestNodeWithAnOlderDriverIsNotRemembered(t *testing.T) {
	older := rings910A
	older.topology = ""
	during := Rules(t.Context(), newScene(older, rings910A).view(), nil)
	require.Equal(t, "kerf-ascend-5x-none.npu.huawei.com", during["template.5."+npu])
	require.Equal(t, "1,2,4,8", Rules(t.Context(), newScene(rings910A, rings910A).view(), during)[keySizes+npu])
}

func TestEachClaimHasOneName(t *testing.T) {
	for _, name := range []string{
		"kerf-", "kerf-nvidia", "kerf-nvidia-2x", "kerf-nvidia-2x.", "kerf-nvidia-1x.c", "kerf-nvidia-33x.c", "kerf-nvidia-02x.c",
		"kerf-nvidia-2.c", "nvidia-2x.c", "kerf-nvidia-2x-none.c", "kerf-other-2x.c", "kerf-ascend-2x.c", "kerf-ascend-3x-910a.c",
		"kerf-ascend-2x-910b-910a.c", "kerf-ascend-2x-910a-910a.c", "kerf-ascend-2x-910a-950.c",
	} {
		_, known := ClaimSpec(name)
		assert.False(t, known, name)
	}
}

// Kubernetes charges each request of a claim with its largest alternative.
func TestClaimsFitTheAPIAndCostTheirCount(t *testing.T) {
	cards300I, cardsDuo := chips{npu, "Ascend310", "300i", 32, 4}, chips{npu, "Ascend310P3", "duo", 16, 2}
	everything := newScene(rings910A, cards300T, box16, dies910C, cards300I, cardsDuo)
	rules := Rules(t.Context(), everything.view(), nil)
	counts := countsWith(rules, keyTemplate, npu)
	require.Len(t, counts, 14)
	for _, count := range counts {
		spec, known := ClaimSpec(rules[fmt.Sprintf("%s%d.%s", keyTemplate, count, npu)])
		require.True(t, known)
		require.LessOrEqual(t, len(spec.Devices.Constraints), resourceapi.DeviceConstraintsMaxSize)
		var charged int64
		for _, request := range spec.Devices.Requests {
			require.LessOrEqual(t, len(request.FirstAvailable), resourceapi.FirstAvailableDeviceRequestMaxSize)
			var largest int64
			for _, alternative := range request.FirstAvailable {
				require.Equal(t, npu, alternative.DeviceClassName)
				largest = max(largest, alternative.Count)
			}
			charged += largest
		}
		require.EqualValues(t, count, charged)
	}
}

func TestProblem(t *testing.T) {
	for _, test := range []struct {
		node    []chips
		granted []int
		want    string
	}{
		{[]chips{rings910A}, []int{4, 5, 6, 7}, ""},
		{[]chips{rings910A}, []int{3, 4}, "The chips npu-3, npu-4 differ in their hccsGroup"},
		{[]chips{rings910A}, []int{0, 1, 2}, "The chips npu-0, npu-1, npu-2 are 3, but a 910A server needs 1, 2, 4 or 8"},
		{[]chips{cards300T}, []int{2, 3, 4}, ""},
		{[]chips{dies910C}, []int{0, 1, 4, 5}, ""},
		{[]chips{dies910C}, []int{1, 2, 3, 4}, "The chips npu-1, npu-2, npu-3, npu-4 are not in pairs with the same card"},
		{[]chips{gpus("L4", 1), gpus("H100", 1)}, []int{0, 1}, "The chips gpu-0, gpu-1 are of different models"},
	} {
		s := newScene().addNode(test.node...)
		pool, allocation := s.Slices[0].Spec, &resourceapi.AllocationResult{}
		for _, chip := range test.granted {
			result := resourceapi.DeviceRequestAllocationResult{Driver: pool.Driver, Pool: pool.Pool.Name, Device: pool.Devices[chip].Name}
			allocation.Devices.Results = append(allocation.Devices.Results, result)
		}
		claim := &resourceapi.ResourceClaim{Status: resourceapi.ResourceClaimStatus{Allocation: allocation}}
		assert.Equal(t, test.want, problemOf(s.view(), claim))
	}
}
