package view

import (
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
)

// Plan is a plan for making room. Devices are written NODE/DEVICE, or NODE/DRIVER/DEVICE where that is ambiguous.
type Plan struct {
	// Room is the devices that the plan frees. It is empty if there is no plan.
	Room         []string `json:"room"`
	Moves        []Move   `json:"moves"`
	Obstacles    []string `json:"obstacles,omitempty"`
	StoppedShort bool     `json:"stoppedShort,omitempty"`
}

// Move is the eviction of a pod, with the devices that its replacement can have.
type Move struct {
	Pod  string   `json:"pod"`
	From []string `json:"from"`
	To   []string `json:"to"`
}

// NewPlan returns the view of a plan.
func NewPlan(plan defrag.Plan) Plan {
	view := Plan{Room: deviceNames(plan.Room), Moves: []Move{}, Obstacles: plan.Obstacles, StoppedShort: plan.StoppedShort}
	for _, move := range plan.Moves {
		view.Moves = append(view.Moves, Move{Pod: move.Pod.String(), From: deviceNames(move.From), To: deviceNames(move.To)})
	}
	return view
}

func deviceNames(devices []*cluster.Device) []string {
	names := []string{}
	for _, d := range devices {
		names = append(names, d.Node.Name+"/"+d.DisplayName())
	}
	return names
}
