package publish

import (
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-dra/kerf/internal/device"
)

// Objects returns a pool as the API server would hold it. The slices' names sort as
// the published names do, but lack the random suffix.
func Objects(driver, node string, pool []resourceslice.Slice) []*resourceapi.ResourceSlice {
	objects := make([]*resourceapi.ResourceSlice, len(pool))
	for i, slice := range pool {
		objects[i] = &resourceapi.ResourceSlice{
			TypeMeta:   metav1.TypeMeta{APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceSlice"},
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%05x-%s-%s", i, driver, node)},
			Spec: resourceapi.ResourceSliceSpec{
				Driver:         driver,
				NodeName:       &node,
				Pool:           resourceapi.ResourcePool{Name: node, Generation: 1, ResourceSliceCount: int64(len(pool))},
				SharedCounters: slice.SharedCounters,
				Devices:        slice.Devices,
			},
		}
	}
	return objects
}

// Probe returns a slice for a dry run, whose one device has counters and a taint, and
// can be shared. An API server with those features off stores it without them.
func Probe(driver, node string) *resourceapi.ResourceSlice {
	probe := resourceapi.Device{
		Name:             "probe",
		ConsumesCounters: consumption(device.CounterSets{"probe": {device.Memory: 1}}),
		Taints:           []resourceapi.DeviceTaint{{Key: "probe", Effect: resourceapi.DeviceTaintEffectNone}},

		AllowMultipleAllocations: new(true),
	}
	slice := Objects(driver, node, appendDevices(nil, []resourceapi.Device{probe}))[0]
	slice.ObjectMeta = metav1.ObjectMeta{GenerateName: "kerf-probe-"}
	return slice
}
