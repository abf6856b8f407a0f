package integration

import (
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/test/rig"
)

// wholeChip is the selector of the class behind huawei.com/Ascend910.
const wholeChip = "device.attributes[device.driver].type == 'npu'"

// chipsGranted returns what one request for several whole chips gets.
func chipsGranted(r *rig.Rig, order v1alpha1.Order, use packing.Use, count int64) []string {
	scheduler := r.SchedulerFor(packing.New(r.Inventory.Cards).Rank(order, use))
	return scheduler.Allocate(use.Allocated.UnsortedList(), resourceapi.DeviceClaim{
		Requests: []resourceapi.DeviceRequest{rig.Request("r", wholeChip, count)},
	})
}

func TestCoupledDiesAreGrantedByTheModule(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910c:6")
	for _, order := range []v1alpha1.Order{v1alpha1.Pack, v1alpha1.Spread} {
		require.Equal(t, []string{"npu-0", "npu-1", "npu-2", "npu-3"}, chipsGranted(r, order, holding(), 4), order)
		require.Equal(t, []string{"npu-2", "npu-3"}, chipsGranted(r, order, holding("npu-0"), 2), order)
		require.Equal(t, []string{"npu-4", "npu-5"}, chipsGranted(r, order, holding("npu-0-pair", "npu-3"), 2), order)
		require.Equal(t, []string{"npu-2", "npu-3"}, chipsGranted(r, order, packing.Use{Tainted: sets.New("npu-1", "npu-0-pair")}, 2), order)
		require.Equal(t, []string{"npu-1"}, chipsGranted(r, order, holding("npu-0", "npu-2-pair", "npu-4-pair"), 1), order)
	}
	require.Empty(t, r.Scheduler().Grant([]string{"npu-1"}, rig.Named("npu-0-pair")))
}

func TestIndependentDiesFillTheirModule(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910c:4:policy=independent")
	require.Equal(t, []string{"npu-3"}, chipsGranted(r, v1alpha1.Pack, holding("npu-2"), 1))
}

func TestStaticModuleIsServedAsAPair(t *testing.T) {
	t.Parallel()
	require.Equal(t, []string{"npu-0-pair"}, names(rig.New(t, "910c", "{mode: static}").Devices()))
}

func TestRingsAreRankedByChipsInUse(t *testing.T) {
	t.Parallel()
	use := holding("npu-0", "npu-1", "npu-2", "npu-4-vnpu-vir02-0", "npu-4-vnpu-vir02-1", "npu-4-vnpu-vir02-2", "npu-4-vnpu-vir02-3")
	require.Equal(t, []string{"npu-3"}, chipsGranted(rig.New(t, "910a:8"), v1alpha1.Pack, use, 1))
}
