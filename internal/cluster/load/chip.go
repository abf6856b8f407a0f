package load

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// Chip is how busy a chip is as a whole, beside what claims hold of it.
type Chip struct {
	Node   string `json:"node"`
	Driver string `json:"driver"`
	// Name is DRIVER/CHIP if several drivers on the node have a chip of that name.
	Name        string `json:"name"`
	Model       string `json:"model"`
	MemoryBytes int64  `json:"memoryBytes"`
	// HeldMemoryBytes is the memory that the claims asked for. That of a pair is divided between its chips.
	HeldMemoryBytes int64 `json:"heldMemoryBytes"`
	// HeldComputePercent is the sum of the caps of those shares that have one.
	HeldComputePercent int64 `json:"heldComputePercent,omitempty"`

	v1alpha1.Load
	TemperatureCelsius *int32               `json:"temperatureCelsius,omitempty"`
	PowerMilliwatts    *int64               `json:"powerMilliwatts,omitempty"`
	Time               *metav1.Time         `json:"time,omitempty"`
	Problem            v1alpha1.LoadProblem `json:"problem,omitempty"`
	Devices            []Holding            `json:"devices,omitempty"`
}

// ByChip returns the chips that some drivers publish on some nodes.
func ByChip(nodes []*cluster.Node, drivers []string, holdings []Holding, readings Readings, now time.Time) (chips []Chip) {
	onNode := map[string][]Holding{}
	for _, h := range holdings {
		onNode[h.Node] = append(onNode[h.Node], h)
	}
	for _, n := range nodes {
		for _, chip := range n.Chips {
			if slices.Contains(drivers, chip.Driver) {
				chips = append(chips, newChip(chip, onNode[n.Name], readings[n.Name], now))
			}
		}
	}
	return chips
}

func newChip(chip *cluster.Chip, holdings []Holding, node NodeReading, now time.Time) Chip {
	c := Chip{Node: chip.Node.Name, Driver: chip.Driver, Name: chip.DisplayName(), Model: chip.Model}
	for _, d := range chip.Devices {
		if d.IsHardware() {
			c.MemoryBytes = max(c.MemoryBytes, chip.MemoryOf(d))
		}
	}
	for _, h := range holdings {
		if h.Driver == chip.Driver && slices.Contains(h.Chips, chip.Name) {
			c.Devices = append(c.Devices, h)
			c.HeldMemoryBytes += h.MemoryBytes / int64(len(h.Chips))
			c.HeldComputePercent += h.ComputePercent
		}
	}
	reading := node.chip(chip.Driver, chip.Name, now)
	if reading == nil {
		c.Problem = node.problem()
		return c
	}
	c.Load, c.Time = plausible(reading.Load), &reading.Time
	c.TemperatureCelsius, c.PowerMilliwatts = reading.TemperatureCelsius, reading.PowerMilliwatts
	return c
}
