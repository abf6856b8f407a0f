package snapshot

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func sliceWith(amounts ...string) *resourceapi.ResourceSlice {
	slice := &resourceapi.ResourceSlice{}
	for _, amount := range amounts {
		slice.Spec.Devices = append(slice.Spec.Devices, resourceapi.Device{
			Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"size": {StringValue: new(amount)}},
			Capacity:   map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{"memory": {Value: resource.MustParse(amount)}},
			ConsumesCounters: []resourceapi.DeviceCounterConsumption{
				{CounterSet: "a", Counters: map[string]resourceapi.Counter{"memory": {Value: resource.MustParse(amount)}}},
			},
		})
	}
	return slice
}

func TestOnlyEqualMapsAreShared(t *testing.T) {
	first, second := sliceWith("1Gi", "2Gi", "1Gi"), sliceWith("1Gi")
	Trim(first)
	Trim(second)
	require.Equal(t, sliceWith("1Gi", "2Gi", "1Gi"), first)

	same := func(a, b any) bool { return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer() }
	one, twin, elsewhere := first.Spec.Devices[0], first.Spec.Devices[2], second.Spec.Devices[0]
	require.True(t, same(one.Attributes, twin.Attributes))
	require.True(t, same(one.Capacity, elsewhere.Capacity))
	require.True(t, same(one.ConsumesCounters[0].Counters, elsewhere.ConsumesCounters[0].Counters))
}
