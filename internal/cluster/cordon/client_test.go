package cordon

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

func TestCreateAndDeleteCanBeRepeated(t *testing.T) {
	client := fake.NewSimpleClientset()
	stored := func() []resourceapi.DeviceTaintRule {
		list, err := client.ResourceV1().DeviceTaintRules().List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		return list.Items
	}
	rules := Rules(clustertest.New().AddA30("gpu-0").Chip(clustertest.GPUDriver, "gpu-0"))
	require.NoError(t, Create(t.Context(), client, rules[:2]))
	require.NoError(t, Create(t.Context(), client, rules))
	require.Len(t, stored(), len(rules))
	require.NoError(t, Delete(t.Context(), client, rules[:2]))
	require.NoError(t, Delete(t.Context(), client, rules))
	require.Empty(t, stored())
}

func TestAwaitAcknowledgement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := Rules(clustertest.New().AddL4("gpu-0").Chip(clustertest.GPUDriver, "gpu-0"))[0]
		require.ErrorContains(t, AwaitAcknowledgement(t.Context(), fake.NewSimpleClientset(), rule), "deleted meanwhile")
		require.ErrorIs(t, AwaitAcknowledgement(t.Context(), fake.NewSimpleClientset(rule), rule), ErrIgnored)
		rule.Status.Conditions = []metav1.Condition{{Type: "EvictionInProgress"}}
		require.NoError(t, AwaitAcknowledgement(t.Context(), fake.NewSimpleClientset(rule), rule))
	})
}
