package taintrule

import (
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientfake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestBlocks(t *testing.T) {
	type selector = resourceapi.DeviceTaintSelector
	const noSchedule = resourceapi.DeviceTaintEffectNoSchedule
	for name, test := range map[string]struct {
		selector *selector
		effect   resourceapi.DeviceTaintEffect
		blocks   bool
	}{
		"the device":     {&selector{Driver: new("driver"), Pool: new("pool"), Device: new("device")}, noSchedule, true},
		"every device":   {&selector{}, resourceapi.DeviceTaintEffectNoExecute, true},
		"no selector":    {nil, noSchedule, false},
		"no effect":      {&selector{}, resourceapi.DeviceTaintEffectNone, false},
		"another driver": {&selector{Driver: new("other")}, noSchedule, false},
		"another pool":   {&selector{Pool: new("other")}, noSchedule, false},
		"another device": {&selector{Device: new("other")}, noSchedule, false},
	} {
		spec := resourceapi.DeviceTaintRuleSpec{DeviceSelector: test.selector, Taint: resourceapi.DeviceTaint{Effect: test.effect}}
		rules := Rules{{Spec: spec}}
		require.Equal(t, test.blocks, rules.Blocks("driver", "pool", "device"), name)
	}
}

func TestClusterWithoutTheAPIHasNoRules(t *testing.T) {
	client := clientfake.NewSimpleClientset()
	client.PrependReactor("list", "devicetaintrules", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewNotFound(action.GetResource().GroupResource(), "")
	})
	rules, err := List(t.Context(), client, metav1.ListOptions{})
	require.NoError(t, err)
	require.Empty(t, rules)
}
