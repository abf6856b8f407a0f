package topology

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/vendors"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// hardware is what one DeviceClass selects in the cluster.
type hardware struct {
	Driver string
	// Type is the devices' attribute "type".
	Type string
	// ChipSets has no duplicates. It is empty if the class selects partitions.
	ChipSets []chipSet
}

// chipSet describes the whole chips of one model and topology on a node. Its Topology is empty if the driver publishes none.
type chipSet struct {
	v1alpha1.ChipSet
	// others is the number of the node's other chips that the class selects.
	others int
}

func (h hardware) vendor() vendors.Vendor { return vendors.ForDriver(h.Driver) }

func (h hardware) topologyOf(set chipSet) vendors.Topology {
	topology, _ := h.vendor().Topology(set.Topology)
	return topology
}

func (h *hardware) add(set chipSet) {
	if !slices.Contains(h.ChipSets, set) {
		h.ChipSets = append(h.ChipSets, set)
	}
}

// deviceKind is equal for devices that a class is taken to select all or none of.
type deviceKind struct{ driver, deviceType, model, profile, topology string }

func kindOf(d *cluster.Device) deviceKind {
	return deviceKind{d.Driver(), d.Type(), d.Model(), d.Profile(), d.Attribute(vendors.TopologyAttribute)}
}

// census is the cluster's devices without their repetition, so that the classes' selectors are evaluated only a few times.
type census struct {
	samples map[deviceKind]*cluster.Device
	// nodes has the whole chips of each different node.
	nodes []map[deviceKind]chipSet
}

// survey returns the hardware of each class that selects one type of device of one of Kerf's drivers.
func survey(ctx context.Context, view *model.View) map[string]hardware {
	c := takeCensus(view)
	samples := slices.Collect(maps.Values(c.samples))
	byClass := map[string]hardware{}
	for _, class := range view.Classes {
		selected, err := view.Select(ctx, samples, cluster.Alternative{DeviceClassName: class.Name})
		if err != nil || len(selected) == 0 {
			continue // the scheduler reports a selector that fails
		}
		h := hardware{Driver: selected[0].Driver(), Type: selected[0].Type()}
		if !slices.ContainsFunc(selected, func(d *cluster.Device) bool { return d.Driver() != h.Driver || d.Type() != h.Type }) {
			c.addChipSets(&h, selected)
			byClass[class.Name] = h
		}
	}
	return byClass
}

func takeCensus(view *model.View) census {
	c := census{samples: map[deviceKind]*cluster.Device{}}
	type chipKind struct {
		whole   deviceKind
		devices int
	}
	sampled := sets.New[chipKind]()
	for _, node := range view.Nodes {
		var wholes []*cluster.Device
		for _, chip := range node.Chips {
			if !view.Serves(chip.Driver) {
				continue
			}
			kind := chipKind{whole: deviceKind{driver: chip.Driver, model: chip.Model}, devices: len(chip.Devices)}
			if i := slices.IndexFunc(chip.Devices, isWhole); i >= 0 {
				wholes, kind.whole = append(wholes, chip.Devices[i]), kindOf(chip.Devices[i])
			}
			if !sampled.Has(kind) {
				sampled.Insert(kind)
				c.addSamples(cluster.FilterDevices(chip.Devices, (*cluster.Device).IsHardware))
			}
		}
		c.addNode(wholes)
	}
	return c
}

func isWhole(d *cluster.Device) bool { return d.Profile() == cluster.Whole && !d.IsTwin() }

func (c *census) addSamples(devices []*cluster.Device) {
	for _, d := range devices {
		// The choice must not depend on the order of the devices, which keeps changing.
		if sample := c.samples[kindOf(d)]; sample == nil || sample.Node == d.Node && d.Name < sample.Name {
			c.samples[kindOf(d)] = d
		}
	}
}

func (c *census) addNode(wholes []*cluster.Device) {
	byKind := map[deviceKind][]*cluster.Device{}
	for _, d := range wholes {
		byKind[kindOf(d)] = append(byKind[kindOf(d)], d)
	}
	node := map[deviceKind]chipSet{}
	for kind, chips := range byKind {
		topology, _ := vendors.ForDriver(kind.driver).Topology(kind.topology)
		groups := len(countByValue(chips, topology.Group))
		node[kind] = chipSet{ChipSet: v1alpha1.ChipSet{Topology: kind.topology, Chips: len(chips), Groups: groups}}
	}
	if !slices.ContainsFunc(c.nodes, func(known map[deviceKind]chipSet) bool { return maps.Equal(known, node) }) {
		c.nodes = append(c.nodes, node)
	}
}

// addChipSets adds each node's chips that are like the selected samples.
func (c *census) addChipSets(h *hardware, selected []*cluster.Device) {
	for _, node := range c.nodes {
		total := 0
		for _, sample := range selected {
			total += node[kindOf(sample)].Chips
		}
		for _, sample := range selected {
			if set, found := node[kindOf(sample)]; found {
				set.others = total - set.Chips
				h.add(set)
			}
		}
	}
}

// countByValue returns how many of the devices have each value of an attribute.
func countByValue(devices []*cluster.Device, attribute string) map[string]int {
	counts := map[string]int{}
	for _, d := range devices {
		counts[d.Attribute(attribute)]++
	}
	return counts
}
