package selftest

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kerf-dra/kerf/internal/device"
)

func TestAdviceNamesTheChipsAndNotTheCard(t *testing.T) {
	card := device.Card{
		Address: device.Address{Name: "card-10"},
		Chips:   []device.Chip{{Name: "npu-2"}, {Name: "npu-3"}},
		Devices: []device.AllocatableDevice{{PartitionSpec: device.PartitionSpec{DeviceName: "npu-2"}}},
	}
	client := fake.NewSimpleClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}})
	err := CheckCordoned(t.Context(), client, "npu.huawei.com", "node", card)
	require.ErrorContains(t, err, "given npu-2 and npu-3 during")
	require.ErrorContains(t, err, "`kubectl kerf cordon node/npu-2` and `kubectl kerf cordon node/npu-3`")
	require.NotContains(t, err.Error(), "card-10")
}
