package defrag

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// vacancies tell on which nodes a demand could have devices without a further eviction. Without them,
// each pod that the search tries to move costs a look at every node, and a large cluster uses up the steps.
type vacancies struct {
	search *search
	// free has an entry for each node that had a device with room before the search made a choice.
	free []vacancy
	// byCriteria has the nodes with a free device for each of some requests, and byDemand has the same lists.
	byCriteria map[string][]*cluster.Node
	byDemand   map[*placement][]*cluster.Node
}

// vacancy is the room that one node had.
type vacancy struct {
	devices []*cluster.Device
	// counters tell which shares fit. They are nil if none of the devices had shares, since all that is selected fits then.
	counters cluster.Counters
}

func newVacancies(s *search) *vacancies {
	v := &vacancies{search: s, byCriteria: map[string][]*cluster.Node{}, byDemand: map[*placement][]*cluster.Node{}}
	for _, n := range s.cluster.Nodes {
		free := vacancy{devices: cluster.FilterDevices(n.Devices, (*cluster.Device).HasRoom)}
		if slices.ContainsFunc(free.devices, func(d *cluster.Device) bool { return !d.Fits() }) {
			free.counters = slices.Clone(n.FreeCounters)
		}
		if len(free.devices) > 0 {
			v.free = append(v.free, free)
		}
	}
	return v
}

// nodesFor returns the nodes on which the present choices may leave a place for a demand, in the cluster's order.
func (s *search) nodesFor(ctx context.Context, p *placement) []*cluster.Node {
	if s.vacancies == nil || s.evictionsLeft > 0 {
		return s.cluster.Nodes
	}
	nodes := s.vacancies.nodesFor(ctx, p)
	byName := func(n *cluster.Node, name string) int { return cmp.Compare(n.Name, name) }
	for d := range s.released {
		if i, listed := slices.BinarySearchFunc(nodes, d.Node.Name, byName); !listed {
			nodes = slices.Insert(slices.Clip(nodes), i, d.Node)
		}
	}
	s.stepsLeft -= len(s.released)
	s.hitEvictionLimit = s.hitEvictionLimit || len(nodes) < len(s.cluster.Nodes)
	return nodes
}

// nodesFor returns the nodes that had a free device for each of a demand's requests.
func (v *vacancies) nodesFor(ctx context.Context, p *placement) []*cluster.Node {
	if nodes, cached := v.byDemand[p]; cached {
		return nodes
	}
	var requests [][]cluster.Alternative
	var criteria strings.Builder
	for _, claim := range p.Claims {
		for _, request := range claim.Spec.Devices.Requests {
			alternatives := cluster.Alternatives(request)
			requests = append(requests, alternatives)
			for _, alternative := range alternatives {
				criteria.WriteString(criteriaOf(alternative) + "|")
			}
			criteria.WriteString("&")
		}
	}
	nodes, cached := v.byCriteria[criteria.String()]
	if !cached {
		for _, free := range v.free {
			if v.serve(ctx, free, requests) {
				nodes = append(nodes, free.devices[0].Node)
			}
		}
		v.byCriteria[criteria.String()] = nodes
	}
	v.byDemand[p] = nodes
	return nodes
}

// serve reports whether some alternative of each request selects a device or a share that fitted.
func (v *vacancies) serve(ctx context.Context, free vacancy, requests [][]cluster.Alternative) bool {
	selects := func(alternative cluster.Alternative) bool {
		selected := v.search.evaluate(ctx, free.devices, alternative)
		if free.counters == nil {
			return len(selected) > 0
		}
		return slices.ContainsFunc(cluster.AsRequested(selected, alternative), free.counters.Fits)
	}
	for _, alternatives := range requests {
		if !slices.ContainsFunc(alternatives, selects) {
			return false
		}
	}
	return true
}
