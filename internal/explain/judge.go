package explain

import (
	"context"
	"errors"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/snapshot"
)

func (q question) fits(ctx context.Context, n *cluster.Node, claims []*resourceapi.ResourceClaim, suppose cluster.Supposing) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, q.PerNode)
	defer cancel()
	fits, err := q.Allocatable(ctx, n, claims, suppose)
	switch {
	case err != nil && ctx.Err() != nil:
		return false, context.DeadlineExceeded
	case errors.Is(err, structured.ErrFailedAllocationOnNode):
		return false, nil
	}
	return fits, err
}

var stoppedShort = verdict{cause: Unknown, detail: "the search stopped short"}

// judge asks the allocator about a node as it is, and if the claims do not fit,
// about what would have to change.
func (q question) judge(ctx context.Context, n *cluster.Node) verdict {
	excluded := n.Excludes(q.pod)
	if excluded == "" {
		switch fits, err := q.fits(ctx, n, q.claims, cluster.Supposing{}); {
		case err != nil && ctx.Err() != nil:
			return stoppedShort
		case errors.Is(err, context.DeadlineExceeded) && q.Gaps.Has(snapshot.Claims):
			return stoppedShort
		case errors.Is(err, context.DeadlineExceeded):
			return verdict{cause: SearchTimeout, detail: "the search does not end in time"}
		case err != nil && strings.Contains(err.Error(), "CEL"):
			return verdict{cause: SelectorError, detail: err.Error()}
		case err != nil:
			return verdict{cause: TooLarge, detail: err.Error()}
		case fits:
			return q.judgeRoomy(n)
		}
	}
	demands, unmatched := q.demands(ctx, n)
	switch {
	case len(n.Problems()) > 0 && excluded == "":
		return verdict{cause: PoolUnusable, detail: n.Problems()[0]}
	case unmatched != "" && len(q.Shared) == 0:
		return verdict{cause: NoSuchDevice, detail: "no device matches request " + unmatched}
	case excluded != "":
		return verdict{cause: NotDevices, detail: excluded, excluded: true}
	}
	v, err := q.judgeCrowded(ctx, n, demands)
	if err != nil {
		return stoppedShort
	}
	return v
}

// judgeRoomy is for a node on which the claims fit.
func (q question) judgeRoomy(n *cluster.Node) verdict {
	if q.Gaps.Has(snapshot.Claims, snapshot.TaintRules) {
		return verdict{cause: Unknown, detail: "it has such devices, which may be held or tainted"}
	}
	if q.pod != nil && n.Lacks(q.pod.Needs()) != "" {
		return verdict{cause: NotDevices, detail: "it has too little " + n.Lacks(q.pod.Needs())}
	}
	return verdict{cause: None, detail: "the devices are free"}
}

// demand is what one request could have on a node.
type demand struct {
	devices []*cluster.Device
	// memory is the least that would satisfy it.
	memory int64
	// barred says that it tolerates none of the devices.
	barred bool
}

// demands also names a request that matches nothing.
func (q question) demands(ctx context.Context, n *cluster.Node) (demands []demand, unmatched string) {
	for _, claim := range q.claims {
		for _, request := range claim.Spec.Devices.Requests {
			d := demand{barred: true}
			for _, option := range cluster.Options(request) {
				matching, _ := q.Matching(ctx, n, option) // the allocator has reported what it would fail on
				for _, device := range matching {
					if memory := device.Memory * max(option.Count, 1); d.devices == nil || memory < d.memory {
						d.memory = memory
					}
					d.devices, d.barred = append(d.devices, device), d.barred && device.Barring(option.Tolerations) != nil
				}
			}
			if d.devices == nil {
				unmatched = request.Name
			}
			demands = append(demands, d)
		}
	}
	return demands, unmatched
}

// judgeCrowded is for a node that has such devices, but cannot grant them.
func (q question) judgeCrowded(ctx context.Context, n *cluster.Node, demands []demand) (verdict, error) {
	var matching []*cluster.Device
	for _, d := range demands {
		matching = append(matching, d.devices...)
	}
	taints := cluster.Taints(matching)
	tainted := verdict{cause: Tainted, detail: "tainted " + strings.Join(taints, ", ")}
	if len(taints) > 0 {
		if fits, err := q.fits(ctx, n, q.claims, cluster.Supposing{Untainted: true}); fits || err != nil {
			return tainted, err
		}
	}
	empty := cluster.Supposing{Idle: true, Untainted: true}
	if fits, err := q.fits(ctx, n, q.claims, empty); err != nil {
		return verdict{}, err
	} else if !fits {
		free, constraints := unconstrained(q.claims)
		if len(constraints) > 0 {
			if fits, err := q.fits(ctx, n, free, empty); fits || err != nil {
				return verdict{cause: ImpossibleConstraint, detail: strings.Join(constraints, ", ")}, err
			}
		}
		return verdict{cause: TooLarge, detail: "too small even if idle"}, nil
	}
	switch {
	case slices.ContainsFunc(demands, func(d demand) bool { return d.barred }):
		return tainted, nil
	case !enough(demands...) || slices.ContainsFunc(demands, func(d demand) bool { return !enough(d) }):
		return verdict{cause: Full, detail: "too little is free"}, nil
	case q.Gaps.Has(snapshot.Claims):
		return verdict{cause: Unknown, detail: "it has no room, and may be full or fragmented"}, nil
	}
	return verdict{cause: Fragmented, detail: "enough is free, but not in one piece"}, nil
}

// enough reports whether the chips that could serve the demands have as much
// free, all together, as they need. A chip on which nothing fits has nothing.
func enough(demands ...demand) bool {
	var free, needed int64
	seen := map[*cluster.Chip]bool{}
	for _, demand := range demands {
		needed += demand.memory
		for _, d := range demand.devices {
			for _, chip := range d.Chips {
				if seen[chip] || !chip.Partitionable() || d.Barring(nil) != nil {
					continue
				}
				if seen[chip] = true; slices.ContainsFunc(chip.Devices, d.Node.Left.Fits) {
					free += chip.FreeMemory()
				}
			}
		}
	}
	return needed > 0 && free >= needed
}

func unconstrained(claims []*resourceapi.ResourceClaim) (free []*resourceapi.ResourceClaim, dropped []string) {
	for _, claim := range claims {
		for _, c := range claim.Spec.Devices.Constraints {
			if c.MatchAttribute != nil {
				dropped = append(dropped, "matchAttribute: "+string(*c.MatchAttribute))
			} else if c.DistinctAttribute != nil {
				dropped = append(dropped, "distinctAttribute: "+string(*c.DistinctAttribute))
			}
		}
		copied := *claim
		copied.Spec.Devices.Constraints = nil
		free = append(free, &copied)
	}
	return free, dropped
}
