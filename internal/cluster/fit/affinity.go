package fit

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// term is a required term of pod affinity or anti-affinity, with its selectors parsed.
type term struct {
	topologyKey       string
	selector          labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector
}

// terms are one pod's.
type terms struct {
	affinity, antiAffinity []term
	// err says why the terms cannot be evaluated.
	err error
}

func requiredTerms(pod *cluster.Pod) (affinity, antiAffinity []corev1.PodAffinityTerm) {
	a := pod.Spec.Affinity
	if a != nil && a.PodAffinity != nil {
		affinity = a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if a != nil && a.PodAntiAffinity != nil {
		antiAffinity = a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return affinity, antiAffinity
}

// termsOf parses a pod's terms. The API server has merged their matchLabelKeys into their selectors.
func (k *Checker) termsOf(pod *cluster.Pod) terms {
	affinity, antiAffinity := requiredTerms(pod)
	t, cached := k.terms[pod]
	if cached || len(affinity)+len(antiAffinity) == 0 {
		return t
	}
	parse := func(raw []corev1.PodAffinityTerm) (parsed []term) {
		for _, r := range raw {
			selector, err := metav1.LabelSelectorAsSelector(r.LabelSelector)
			namespaceSelector, namespaceErr := metav1.LabelSelectorAsSelector(r.NamespaceSelector)
			if err := errors.Join(err, namespaceErr); err != nil {
				t.err = err
				continue
			}
			if r.NamespaceSelector != nil && !namespaceSelector.Empty() && k.cluster.Namespace(pod.Namespace) == nil {
				t.err = errors.New("the labels of namespaces cannot be read")
			}
			if len(r.Namespaces) == 0 && r.NamespaceSelector == nil {
				r.Namespaces = []string{pod.Namespace}
			}
			parsed = append(parsed, term{r.TopologyKey, selector, r.Namespaces, namespaceSelector})
		}
		return parsed
	}
	t.affinity, t.antiAffinity = parse(affinity), parse(antiAffinity)
	k.terms[pod] = t
	return t
}

func (k *Checker) selects(t term, pod *cluster.Pod) bool {
	if !t.selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	var namespaceLabels labels.Set
	if namespace := k.cluster.Namespace(pod.Namespace); namespace != nil {
		namespaceLabels = namespace.Labels
	}
	return slices.Contains(t.namespaces, pod.Namespace) || t.namespaceSelector.Matches(namespaceLabels)
}

func domainOf(n *cluster.Node, topologyKey string) (domain string, found bool) {
	if n.Object != nil {
		domain, found = n.Object.Labels[topologyKey]
	}
	return domain, found
}

func sameDomain(a, b *cluster.Node, topologyKey string) bool {
	first, firstFound := domainOf(a, topologyKey)
	second, secondFound := domainOf(b, topologyKey)
	return firstFound && secondFound && first == second
}

// related returns the pods that, after a change, may bear on a pod's affinity or anti-affinity, or whose own may bear on it.
func (k *Checker) related(pod *cluster.Pod, change Change) []Placement {
	running, cached := k.relatedRunning[pod]
	if !cached {
		own := slices.Concat(k.termsOf(pod).affinity, k.termsOf(pod).antiAffinity)
		for _, other := range k.running {
			theirs := k.termsOf(other.Pod)
			if theirs.err != nil ||
				slices.ContainsFunc(own, func(t term) bool { return k.selects(t, other.Pod) }) ||
				slices.ContainsFunc(theirs.antiAffinity, func(t term) bool { return k.selects(t, pod) }) {
				running = append(running, other)
			}
		}
		k.relatedRunning[pod] = running
	}
	return change.apply(running)
}

// repels reports whether the anti-affinity of one pod forbids the other its node, or might.
func (k *Checker) repels(p, other Placement) bool {
	own := k.termsOf(p.Pod)
	return slices.ContainsFunc(own.antiAffinity, func(t term) bool {
		return sameDomain(p.Node, other.Node, t.topologyKey) && (own.err != nil || k.selects(t, other.Pod))
	})
}

func (k *Checker) checkAntiAffinity(p Placement, change Change) *Conflict {
	if err := k.termsOf(p.Pod).err; err != nil {
		return &Conflict{Reason: "the pod's affinity to other pods cannot be checked: " + err.Error()}
	}
	for _, other := range k.related(p.Pod, change) {
		switch {
		case k.repels(p, other):
			return conflictWith(other, p.Node, "the pod's anti-affinity rules it out")
		case k.repels(other, p):
			return conflictWith(other, p.Node, "another pod's anti-affinity rules it out")
		}
	}
	return nil
}

// checkAffinity wants, in the domain of each term, a pod that all of the terms select. If there is no such pod
// anywhere, a pod that its own terms select may be the first of its group.
func (k *Checker) checkAffinity(p Placement, change Change) *Conflict {
	wanted := k.termsOf(p.Pod).affinity
	if len(wanted) == 0 {
		return nil
	}
	isPeer := func(pod *cluster.Pod) bool {
		return !slices.ContainsFunc(wanted, func(t term) bool { return !k.selects(t, pod) })
	}
	peers := slices.DeleteFunc(k.related(p.Pod, change), func(other Placement) bool { return !isPeer(other.Pod) })
	isFirst := len(peers) == 0 && isPeer(p.Pod)
	for _, t := range wanted {
		if _, found := domainOf(p.Node, t.topologyKey); !found {
			return &Conflict{Reason: "it lacks the label " + t.topologyKey + ", which the pod's affinity names"}
		}
		if !isFirst && !slices.ContainsFunc(peers, func(peer Placement) bool { return sameDomain(p.Node, peer.Node, t.topologyKey) }) {
			return &Conflict{Reason: "no pod that the pod's affinity asks for would be near it", LacksPeer: true}
		}
	}
	return nil
}
