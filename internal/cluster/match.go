package cluster

import (
	"context"
	"reflect"

	"k8s.io/dynamic-resource-allocation/cel"
)

// Evaluating selectors is most of the work of a search in a large cluster. So a selector is evaluated once
// for all of a node's devices that look alike to it, and the node keeps the result until its slices change.

// maxKeptSelectors bounds what a node keeps, since users can write any number of selectors.
const maxKeptSelectors = 64

type verdict uint8

const (
	notEvaluated verdict = iota
	matched
	notMatched
)

// verdicts has what each expression says of a node's devices, by the devices' appearance.
type verdicts map[string][]verdict

// numberAppearances gives the same appearance to the devices that no selector can tell apart, such as the placements
// of one profile on one GPU. It compares their maps by address, since snapshot.Trim replaces equal maps by one.
func (n *Node) numberAppearances() {
	type appearance struct {
		driver               string
		attributes, capacity uintptr
		shareable            bool
	}
	numbers := map[appearance]int{}
	for _, d := range n.Devices {
		key := appearance{d.Driver(), reflect.ValueOf(d.Attributes).Pointer(), reflect.ValueOf(d.Capacity).Pointer(), d.Shareable()}
		if _, known := numbers[key]; !known {
			numbers[key] = len(numbers)
		}
		d.appearance = numbers[key]
	}
}

// verdictsOf returns the node's verdicts for an expression, for the caller to fill in.
func (n *Node) verdictsOf(expression string) []verdict {
	kept, found := n.verdicts[expression]
	if !found {
		if n.verdicts == nil || len(n.verdicts) >= maxKeptSelectors {
			n.verdicts = verdicts{}
		}
		kept = make([]verdict, len(n.Devices))
		n.verdicts[expression] = kept
	}
	return kept
}

// matches reports whether a compiled selector selects the device. A failure is not kept, since it may be that of ctx.
func (d *Device) matches(ctx context.Context, selector *cel.CompilationResult) (bool, error) {
	kept := &d.Node.verdictsOf(selector.Expression)[d.appearance]
	if *kept == notEvaluated {
		matches, _, err := selector.DeviceMatches(ctx, cel.Device{
			Driver: d.Driver(), Attributes: d.Attributes, Capacity: d.Capacity, AllowMultipleAllocations: d.AllowMultipleAllocations,
		})
		if err != nil {
			return false, err
		}
		*kept = notMatched
		if matches {
			*kept = matched
		}
	}
	return *kept == matched, nil
}
