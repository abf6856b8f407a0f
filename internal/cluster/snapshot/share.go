package snapshot

import (
	"sync"

	resourceapi "k8s.io/api/resource/v1"
)

// Decoded, the maps of a node's devices take about 2 MiB, and most of them are equal: a
// placement consumes the same counters on every GPU of a model, and a profile has the same
// attributes at each placement on one GPU. So equal maps are replaced by one, which is safe
// because nothing changes the objects of a snapshot.

// maxSharedMaps bounds a table. A cluster has a few dozen different maps for each model of chip.
const maxSharedMaps = 10_000

// These two tables serve all nodes. Attributes name their chip, so they are shared only within a slice.
var (
	sharedCounters sharedMaps[map[string]resourceapi.Counter]
	sharedCapacity sharedMaps[map[resourceapi.QualifiedName]resourceapi.DeviceCapacity]
)

// shareEqualMaps makes the slice's devices use maps that are in memory already.
func shareEqualMaps(slice *resourceapi.ResourceSlice) {
	var sharedAttributes sharedMaps[map[resourceapi.QualifiedName]resourceapi.DeviceAttribute]
	for i := range slice.Spec.Devices {
		d := &slice.Spec.Devices[i]
		d.Attributes = sharedAttributes.get(d.Attributes, &resourceapi.Device{Attributes: d.Attributes})
		d.Capacity = sharedCapacity.get(d.Capacity, &resourceapi.Device{Capacity: d.Capacity})
		for j := range d.ConsumesCounters {
			counters := &d.ConsumesCounters[j].Counters
			*counters = sharedCounters.get(*counters, &resourceapi.CounterSet{Counters: *counters})
		}
	}
}

// sharedMaps is a table of maps by their content.
type sharedMaps[Map any] struct {
	mu        sync.Mutex
	byContent map[string]Map
}

// get returns the table's map that equals m, and adds m if there is none. The content is
// an API type that holds only m. Its protobuf encoding, which sorts keys, is the table's key.
func (s *sharedMaps[Map]) get(m Map, content interface{ Marshal() ([]byte, error) }) Map {
	key, err := content.Marshal()
	if err != nil {
		return m
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if shared, found := s.byContent[string(key)]; found {
		return shared
	}
	if s.byContent == nil || len(s.byContent) >= maxSharedMaps {
		s.byContent = map[string]Map{}
	}
	s.byContent[string(key)] = m
	return m
}
