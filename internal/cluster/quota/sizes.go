package quota

import (
	"maps"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Sizes returns the size of every device that the Meter counts. The result must not be changed.
//
// A pool joins the first table that has no other size under any of the pool's device names.
// So there are about as many tables as kinds of server, however each server is partitioned.
func (m *Meter) Sizes() *v1alpha1.DeviceSizes {
	if m.sizes != nil {
		return m.sizes
	}
	m.sizes = &v1alpha1.DeviceSizes{Pools: map[string]int{}}
	for _, n := range m.cluster.Nodes {
		pools := map[string]map[string]Amounts{}
		for _, d := range m.devicesOf(n) {
			pool := d.Driver() + "/" + d.ID.Pool.String()
			if pools[pool] == nil {
				pools[pool] = map[string]Amounts{}
			}
			pools[pool][d.Name] = OfDevice(d)
		}
		for _, pool := range slices.Sorted(maps.Keys(pools)) {
			index := slices.IndexFunc(m.sizes.Tables, func(table map[string]Amounts) bool { return agree(pools[pool], table) })
			if index < 0 {
				index = len(m.sizes.Tables)
				m.sizes.Tables = append(m.sizes.Tables, map[string]Amounts{})
			}
			maps.Copy(m.sizes.Tables[index], pools[pool])
			m.sizes.Pools[pool] = index
		}
	}
	return m.sizes
}

// agree reports whether the names that two tables have in common stand for the same sizes.
func agree(a, b map[string]Amounts) bool {
	for name, size := range a {
		if other, common := b[name]; common && other != size {
			return false
		}
	}
	return true
}
