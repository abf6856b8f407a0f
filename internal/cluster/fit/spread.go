package fit

import (
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// spread is one of a pod's DoNotSchedule constraints, with the cluster's present counts.
type spread struct {
	corev1.TopologySpreadConstraint
	namespace string
	// selector is nil if it is invalid.
	selector labels.Selector
	// nodes are those whose pods count.
	nodes sets.Set[*cluster.Node]
	// counts has every domain of those nodes.
	counts map[string]int
}

// spreadsOf returns a pod's mandatory constraints. The API server has merged their matchLabelKeys into their selectors.
func (k *Checker) spreadsOf(pod *cluster.Pod) []*spread {
	spreads, cached := k.spreads[pod]
	if cached {
		return spreads
	}
	mandatory := slices.DeleteFunc(slices.Clone(pod.Spec.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable != corev1.DoNotSchedule
	})
	for _, constraint := range mandatory {
		s := &spread{
			TopologySpreadConstraint: constraint, namespace: pod.Namespace, nodes: sets.New[*cluster.Node](), counts: map[string]int{},
		}
		s.selector, _ = metav1.LabelSelectorAsSelector(constraint.LabelSelector)
		for _, n := range k.cluster.Nodes {
			if hasDomains(n, mandatory) && s.includes(n, pod) {
				s.nodes.Insert(n)
				s.counts[n.Object.Labels[s.TopologyKey]] += len(s.counted(k.onNode[n]))
			}
		}
		spreads = append(spreads, s)
	}
	k.spreads[pod] = spreads
	return spreads
}

func hasDomains(n *cluster.Node, constraints []corev1.TopologySpreadConstraint) bool {
	return !slices.ContainsFunc(constraints, func(c corev1.TopologySpreadConstraint) bool {
		_, found := domainOf(n, c.TopologyKey)
		return !found
	})
}

// includes applies the constraint's nodeAffinityPolicy and nodeTaintsPolicy.
func (s *spread) includes(n *cluster.Node, pod *cluster.Pod) bool {
	const honor, ignore = corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore
	if ptr.Deref(s.NodeAffinityPolicy, honor) == honor {
		if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod.Pod).Match(n.Object); !matches { // a broken term matches nothing
			return false
		}
	}
	if ptr.Deref(s.NodeTaintsPolicy, ignore) == ignore {
		return true
	}
	mandatory := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, untolerated := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), n.Object.Spec.Taints, pod.Spec.Tolerations, mandatory, true)
	return !untolerated
}

// selects reports whether a pod counts. As in the scheduler, an empty selector counts none.
func (s *spread) selects(pod *cluster.Pod) bool {
	return pod.Namespace == s.namespace && s.selector != nil && !s.selector.Empty() && s.selector.Matches(labels.Set(pod.Labels))
}

func (s *spread) counted(pods []*cluster.Pod) []*cluster.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *cluster.Pod) bool { return !s.selects(pod) })
}

// skew returns by how many pods the domain of a placement would exceed the emptiest domain.
func (k *Checker) skew(s *spread, p Placement, change Change) int {
	counts := maps.Clone(s.counts)
	add := func(pod *cluster.Pod, n *cluster.Node, amount int) {
		if s.nodes.Has(n) && s.selects(pod) {
			counts[n.Object.Labels[s.TopologyKey]] += amount
		}
	}
	for pod := range change.Gone {
		add(pod, k.cluster.Node(pod.Spec.NodeName), -1)
	}
	for _, added := range change.Added {
		add(added.Pod, added.Node, 1)
	}
	emptiest := 0
	if len(counts) >= int(ptr.Deref(s.MinDomains, 1)) {
		emptiest = slices.Min(slices.Collect(maps.Values(counts)))
	}
	add(p.Pod, p.Node, 1)
	return counts[p.Node.Object.Labels[s.TopologyKey]] - emptiest
}

func (k *Checker) checkSpread(p Placement, change Change) *Conflict {
	for _, s := range k.spreadsOf(p.Pod) {
		_, labelled := domainOf(p.Node, s.TopologyKey)
		switch {
		case s.selector == nil:
			return &Conflict{Reason: "the pod's spreading cannot be checked: its selector is invalid"}
		case !labelled:
			return &Conflict{Reason: "it lacks the label " + s.TopologyKey + ", over which the pod must spread"}
		case k.skew(s, p, change) > int(s.MaxSkew):
			return &Conflict{Reason: "the pod would be spread unevenly over " + s.TopologyKey, Pods: s.counted(k.neighbours(p, change))}
		}
	}
	return nil
}
