package steering

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// change is a label to write. An empty fullness removes the label.
type change struct {
	node     string
	fullness v1alpha1.Fullness
}

// changes returns a change for each node whose label is out of date.
//
// The first empty node of each kind is labelled as next. Without that, a burst of pods that found no room on the
// nodes in use would take one empty node each before any label could follow.
func changes(view *model.View) (outdated []change) {
	hasNext := sets.New[string]()
	for _, node := range view.Nodes {
		if node.Object == nil {
			continue
		}
		devices := cluster.FilterDevices(node.Devices, func(d *cluster.Device) bool { return d.IsAccelerator() && view.Serves(d.Driver()) })
		fullness := fullnessOf(devices)
		if fullness == v1alpha1.FullnessEmpty {
			if kind, usable := kindOf(node.Object, devices); usable && !hasNext.Has(kind) {
				hasNext.Insert(kind)
				fullness = v1alpha1.FullnessNext
			}
		}
		if node.Object.Labels[v1alpha1.LabelFullness] != string(fullness) {
			outdated = append(outdated, change{node.Name, fullness})
		}
	}
	return outdated
}

// fullnessOf returns the fullness of a node with these devices, or "" if there are none.
// It goes by memory, which is the one measure that the partitions of all vendors have.
func fullnessOf(devices []*cluster.Device) v1alpha1.Fullness {
	if len(devices) == 0 {
		return ""
	}
	if !slices.ContainsFunc(devices, (*cluster.Device).Held) {
		return v1alpha1.FullnessEmpty
	}
	var allocated int64
	chips := sets.New[*cluster.Chip]()
	for _, d := range devices {
		chips.Insert(d.Chips...)
		if d.Held() {
			allocated += d.Memory
		}
	}
	total := allocated
	for chip := range chips {
		total += chip.FreeMemory()
	}
	switch {
	case 4*allocated <= total:
		return v1alpha1.Fullness25
	case 2*allocated <= total:
		return v1alpha1.Fullness50
	case 4*allocated <= 3*total:
		return v1alpha1.Fullness75
	}
	return v1alpha1.Fullness100
}

// kindOf returns a key that is equal for nodes that are likely to suit the same pods: those with the same models in
// service and the same taints. A node with no device in service is not usable.
func kindOf(node *corev1.Node, devices []*cluster.Device) (kind string, usable bool) {
	traits := sets.New[string]()
	for _, d := range devices {
		if d.InService(nil) {
			traits.Insert(d.Model())
		}
	}
	if len(traits) == 0 {
		return "", false
	}
	for _, taint := range node.Spec.Taints {
		traits.Insert(taint.ToString())
	}
	return strings.Join(sets.List(traits), ","), true
}
