package metrics

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

func TestLoadGaugesLeaveOutWhatIsNotGiven(t *testing.T) {
	chips := []v1alpha1.ChipLoad{
		{Chip: "silent", Devices: []v1alpha1.DeviceLoad{{Device: "d", Namespace: "n", Claim: "c"}}},
		{Chip: "x", Load: v1alpha1.Load{UtilizationPercent: new(int32(25))}, PowerMilliwatts: new(int64(1500)), Devices: []v1alpha1.DeviceLoad{
			{
				Device: "d", ShareID: "1", Namespace: "n", Claim: "c", Pods: []string{"a"},
				Load: v1alpha1.Load{UtilizationPercent: new(int32(0))}, IdleSince: new(metav1.Unix(60, 0)),
			},
			{
				Device: "d", ShareID: "2", Namespace: "n", Claim: "both", Pods: []string{"a", "b"},
				Load: v1alpha1.Load{MemoryUsedBytes: new(int64(7))},
			},
		}},
	}
	require.Equal(t, []string{
		"kerf_chip_power_watts chip=x 1.5",
		"kerf_chip_utilization_ratio chip=x 0.25",
		"kerf_device_idle_since_timestamp_seconds chip=x,claim=c,device=d,namespace=n,pod=a,share=1 60",
		"kerf_device_memory_used_bytes chip=x,claim=both,device=d,namespace=n,pod=,share=2 7",
		"kerf_device_utilization_ratio chip=x,claim=c,device=d,namespace=n,pod=a,share=1 0",
	}, gather(t, Load(func() []v1alpha1.ChipLoad { return chips })))
}
