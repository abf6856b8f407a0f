package cluster

import (
	"crypto/sha256"
	"encoding/hex"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// digest stands in the occupancy for a value that belongs to one team. Whoever knows the value recognizes its digest.
func digest(value string) string {
	sum := sha256.Sum256([]byte(value))
	return "hidden-" + hex.EncodeToString(sum[:6])
}

// conceal returns the value of a label or of a taint, or its digest if the value is the name of a namespace.
// Nodes and devices that are set aside for a team are commonly marked with that name.
func (c *Cluster) conceal(value string) string {
	if c.Namespace(value) != nil {
		return digest(value)
	}
	return value
}

// knownValues are the values that the user knows, by their digests.
type knownValues map[string]string

func (k knownValues) add(values ...string) {
	for _, value := range values {
		k[digest(value)] = value
	}
}

// reveal returns the value of which the text is the digest, or else the text.
func (k knownValues) reveal(text string) string {
	if value, known := k[text]; known {
		return value
	}
	return text
}

func (k knownValues) revealLabels(concealed map[string]string) labels.Set {
	revealed := make(labels.Set, len(concealed))
	for key, value := range concealed {
		revealed[key] = k.reveal(value)
	}
	return revealed
}

// valuesIn returns the values with which a snapshot's pods and claims will be compared: the pods'
// UIDs, and all that the pods and claims select or tolerate. Any other value matches nothing, hidden or not.
func valuesIn(s *snapshot.Snapshot) knownValues {
	known := knownValues{}
	for _, pod := range s.Pods {
		known.add(string(pod.UID))
		known.addNodeConstraints(pod.Spec)
	}
	for _, claim := range s.Claims {
		for _, request := range claim.Spec.Devices.Requests {
			for _, alternative := range Alternatives(request) {
				for _, toleration := range alternative.Tolerations {
					known.add(toleration.Value)
				}
			}
		}
	}
	return known
}

func (k knownValues) addNodeConstraints(pod corev1.PodSpec) {
	for _, value := range pod.NodeSelector {
		k.add(value)
	}
	for _, toleration := range pod.Tolerations {
		k.add(toleration.Value)
	}
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil {
		return
	}
	if required := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		for _, term := range required.NodeSelectorTerms {
			for _, expression := range term.MatchExpressions {
				k.add(expression.Values...)
			}
		}
	}
}

// Matches reports whether the node's labels match a selector, even where the occupancy has only their digests.
func (n *Node) Matches(selector labels.Selector) bool {
	known := knownValues{}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		known.add(requirement.ValuesUnsorted()...)
	}
	return n.Object != nil && selector.Matches(known.revealLabels(n.Object.Labels))
}
