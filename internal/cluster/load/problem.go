package load

import (
	"maps"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Problem is one reason why figures could not be read, with the nodes that it concerns.
type Problem struct {
	Reason v1alpha1.LoadProblem `json:"reason"`
	Nodes  []string             `json:"nodes"`
	// Detail is the error of the first node, if that node was asked and did not answer.
	Detail string `json:"detail,omitempty"`
}

// HoldingProblems returns the reasons why some holdings are unread.
func HoldingProblems(holdings []Holding, readings Readings) []Problem {
	nodes := map[v1alpha1.LoadProblem][]string{}
	for _, h := range holdings {
		if h.Unread() {
			nodes[h.Problem] = append(nodes[h.Problem], h.Node)
		}
	}
	return problems(nodes, readings)
}

// ChipProblems returns the reasons why some chips are unread.
func ChipProblems(chips []Chip, readings Readings) []Problem {
	nodes := map[v1alpha1.LoadProblem][]string{}
	for _, chip := range chips {
		if chip.Problem != "" {
			nodes[chip.Problem] = append(nodes[chip.Problem], chip.Node)
		}
	}
	return problems(nodes, readings)
}

func problems(nodes map[v1alpha1.LoadProblem][]string, readings Readings) (all []Problem) {
	for _, reason := range slices.Sorted(maps.Keys(nodes)) {
		slices.Sort(nodes[reason])
		problem := Problem{Reason: reason, Nodes: slices.Compact(nodes[reason])}
		if err := readings[problem.Nodes[0]].Err; err != nil && reason == v1alpha1.LoadNoAnswer {
			problem.Detail = err.Error()
		}
		all = append(all, problem)
	}
	return all
}
