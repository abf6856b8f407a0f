package driver

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/internal/node/publish"
)

// poolOrder has the device names of each slice.
type poolOrder [][]string

// ranked is a ranking, and what it was made from.
type ranked struct {
	node    *packing.Node
	order   v1alpha1.Order
	use     packing.Use
	ranking packing.Ranking
}

// ranking orders the shown cards as they are used now. If the journal cannot
// be read, it is that of an idle node.
func (p *publisher) ranking() (_ packing.Ranking, err error) {
	order, use := p.Config().Order(), packing.Use{Tainted: sets.New[string]()}
	if order != v1alpha1.Fixed {
		use.Allocated, err = p.claims.CounterConsumers()
	}
	for name := range p.shown.taints {
		if p.shown.taints.Bars(name) {
			use.Tainted.Insert(name)
		}
	}
	if last := p.ranked; last.node != p.node || last.order != order || !last.use.Allocated.Equal(use.Allocated) || !last.use.Tainted.Equal(use.Tainted) {
		p.ranked = ranked{node: p.node, order: order, use: use, ranking: p.node.Rank(order, use)}
	}
	return p.ranked.ranking, err
}

// arrange gives each slice the order that it last had, and a slice with other
// devices than before the best.
func (p *publisher) arrange(pool []resourceslice.Slice) {
	ranking, _ := p.ranking() // reorder reports that
	publish.Sort(pool, ranking)
	order := make(poolOrder, len(pool))
	for i, slice := range pool {
		if i < len(p.order) {
			publish.Arrange(slice.Devices, p.order[i])
		}
		order[i] = publish.Names(slice.Devices)
	}
	p.order = order
}

// reorder brings the order of one slice up to date, each in its turn. A second
// change before the first is stored would raise the pool's generation, and
// nothing could be allocated until every slice was rewritten.
func (p *publisher) reorder() (changed bool, err error) {
	if !slices.EqualFunc(p.keeper.Stored(), p.order, slices.Equal) {
		return false, nil
	}
	ranking, err := p.ranking()
	if err != nil {
		return false, err
	}
	for range p.order {
		p.turn = (p.turn + 1) % len(p.order)
		if publish.Outdated(p.order[p.turn], ranking) {
			slices.SortFunc(p.order[p.turn], ranking.Compare)
			return true, nil
		}
	}
	return false, nil
}
