package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// policy is how a replay places jobs.
type policy struct {
	order v1alpha1.Order
	// burst is how many jobs arrive at once. The order does not change between them.
	burst int
	// lifetime, if set, is the mean lifetime of a job in seconds. The order then follows at the driver's pace.
	lifetime int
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

func (r running) end() float64 { return r.arrival + r.lifetime }

// endJobs lets the time pass until now, and returns the jobs that still run then.
func endJobs(live []running, now float64, nodes []*node, followers []follower) []running {
	runsOn := func(r running) bool { return r.end() > now }
	ended := slices.DeleteFunc(slices.Clone(live), runsOn)
	slices.SortStableFunc(ended, func(a, b running) int { return cmp.Compare(a.end(), b.end()) })
	for _, r := range ended {
		followers[r.node].advance(r.end())
		nodes[r.node].held.Delete(r.device)
		followers[r.node].released()
	}
	for _, f := range followers {
		f.advance(now)
	}
	return slices.DeleteFunc(live, func(r running) bool { return !runsOn(r) })
}

// replay gives each job to the first node with room, or drops it.
func replay(ctx context.Context, h hardware, nodeCount int, p policy, jobs []job) (o outcome, err error) {
	nodes, followers := make([]*node, nodeCount), make([]follower, nodeCount)
	for i := range nodes {
		nodes[i] = newNode(h, p.order)
		followers[i] = p.follower(nodes[i])
	}
	var live []running
	for _, j := range inBursts(jobs, p.burst) {
		live = endJobs(live, j.arrival, nodes, followers)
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
			followers[i].allocated()
			break
		}
	}
	for _, n := range nodes {
		o.writes += n.writes
	}
	return o, ctx.Err()
}
