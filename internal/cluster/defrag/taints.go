package defrag

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
)

// runTaints are the DeviceTaintRules by which one run keeps its room free. The rules' names and
// labels contain the run's id, so that no run mistakes the rules of another run for its own.
type runTaints struct {
	// run is the run's id.
	run   string
	rules []*resourceapi.DeviceTaintRule
	// devices are those that stay tainted until the run ends.
	devices sets.Set[structured.DeviceID]
	// closed are the shared devices that are destinations, and are tainted until their turn comes.
	closed sets.Set[structured.DeviceID]
}

const runIDLength = 8

// newRunTaints returns a rule for every device on the chips of the room and of the destinations, except the destinations.
// A shared device that is a destination gets a rule too, until its turn comes. The scheduler takes the first device that
// fits, so a small share would otherwise take a part of the room that another device has for a large one.
func newRunTaints(plan Plan) runTaints {
	t := runTaints{run: rand.String(runIDLength), devices: sets.New[structured.DeviceID](), closed: sets.New[structured.DeviceID]()}
	involved, destinations := slices.Clone(plan.Room), sets.New[*cluster.Device]()
	for _, move := range plan.Moves {
		involved = append(involved, move.To...)
		for _, d := range move.To {
			if d.IsShare() && !t.closed.Has(d.ID) {
				t.rules = append(t.rules, t.ruleFor(d))
				t.closed.Insert(d.ID)
			}
			destinations.Insert(d.Published())
		}
	}
	for _, wanted := range involved {
		for _, d := range wanted.Node.Devices {
			if d.SharesCounterSet(wanted) && !destinations.Has(d) && !t.devices.Has(d.ID) {
				t.rules = append(t.rules, t.ruleFor(d))
				t.devices.Insert(d.ID)
			}
		}
	}
	return t
}

func (t runTaints) ruleFor(d *cluster.Device) *resourceapi.DeviceTaintRule {
	rule := cordon.Rule(v1alpha1.TaintDefrag, d)
	rule.Name += "-" + t.run
	rule.Labels[v1alpha1.LabelRun] = t.run
	return rule
}

// open takes a move's destinations out of closed, and returns the rules that must be deleted for that.
func (t runTaints) open(move Move) (rules []*resourceapi.DeviceTaintRule) {
	for _, d := range move.To {
		if t.closed.Has(d.ID) {
			rules = append(rules, t.ruleFor(d))
			t.closed.Delete(d.ID)
		}
	}
	return rules
}

// removalCommand returns the command that deletes the rules of a run. The first release's runs have the id "".
func removalCommand(run string) string {
	selector := v1alpha1.LabelRun + "=" + run
	if run == "" {
		selector = "!" + v1alpha1.LabelRun
	}
	return fmt.Sprintf("kubectl delete devicetaintrules -l '%s=defrag,%s'", v1alpha1.LabelPurpose, selector)
}

// OtherRuns describes the stored rules of runs that are in progress or were
// killed, with the command that removes each run's.
func OtherRuns(stored []*resourceapi.DeviceTaintRule) (notes []string) {
	byRun := map[string][]*resourceapi.DeviceTaintRule{}
	for _, rule := range stored {
		if rule.Spec.Taint.Key == v1alpha1.TaintDefrag && rule.Spec.DeviceSelector != nil {
			run := rule.Labels[v1alpha1.LabelRun]
			byRun[run] = append(byRun[run], rule)
		}
	}
	for _, run := range slices.Sorted(maps.Keys(byRun)) {
		rules, pools := byRun[run], sets.New[string]()
		for _, rule := range rules {
			pools.Insert(ptr.Deref(rule.Spec.DeviceSelector.Pool, "every node"))
		}
		notes = append(notes, fmt.Sprintf("%d DeviceTaintRules of another defrag withhold devices on %s, since %s. "+
			"If that run was killed, remove them with `%s`.", len(rules), strings.Join(sets.List(pools), ", "),
			rules[0].CreationTimestamp.UTC().Format(time.RFC3339), removalCommand(run)))
	}
	return notes
}
