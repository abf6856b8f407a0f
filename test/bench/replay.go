package main

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// policy is how a replay places jobs.
type policy struct {
	order v1alpha1.Order
	// lag is how many allocations old the state is that the order is for.
	lag int
	// mover, if set, makes room for a job that does not fit.
	mover *mover
}

// outcome is what became of a replay's jobs.
type outcome struct {
	requested, refused          int // units
	admitted, writes, evictions int
}

func (o outcome) rejectedShare() float64 { return float64(o.refused) / float64(o.requested) }

// running is one device of a job.
type running struct {
	job
	node   int
	device string
}

// replay gives each job to the first node with room, or drops it.
func replay(ctx context.Context, h hardware, nodeCount int, p policy, jobs []job) (o outcome, err error) {
	nodes := make([]*node, nodeCount)
	past := make([][]sets.Set[string], nodeCount)
	for i := range nodes {
		nodes[i] = newNode(h, p.order)
		past[i] = make([]sets.Set[string], p.lag)
	}
	var live []running
	for _, j := range jobs {
		// Each event is followed by a reordering, as far as the node knows.
		for {
			ended := slices.IndexFunc(live, func(r running) bool { return r.arrival+r.lifetime <= j.arrival })
			if ended < 0 {
				break
			}
			n := nodes[live[ended].node]
			if n.held.Delete(live[ended].device); p.lag == 0 {
				n.reorder(n.held)
			}
			live = slices.Delete(live, ended, ended+1)
		}
		units := j.count * j.units
		o.requested += units
		o.refused += units
		for i, n := range nodes {
			devices, err := n.grantAll(ctx, j)
			if devices == nil && err == nil && p.mover != nil {
				o.evictions += p.mover.makeRoom(ctx, n, live, j)
				n.reorder(n.held)
				devices, err = n.grantAll(ctx, j)
			}
			if err != nil {
				return o, err
			} else if devices == nil {
				continue
			}
			o.refused -= units
			o.admitted++
			for _, device := range devices {
				live = append(live, running{j, i, device})
			}
			past[i] = append(past[i], n.held.Clone())
			n.reorder(past[i][0])
			past[i] = past[i][1:]
			break
		}
	}
	for _, n := range nodes {
		o.writes += n.writes
	}
	return o, ctx.Err()
}
