package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

const (
	maxTeamsMemoryRatio = 1.25
	// podGrowth is how many times as many pods run in the second phase as in the first.
	podGrowth = 4
	// maxWriteGrowth allows for a round of paced writes that falls into one window and not into the other.
	maxWriteGrowth = 1.1
	// gatedPods is how many namespaces have a pod pass the quota's gate in each phase.
	gatedPods = 20
	// quietTime is longer than it takes to close and remove the grants of those pods.
	quietTime = 8 * time.Second
)

// The flags that switch the jobs for teams on, as the chart does, and off.
var (
	withTeams    = []string{"--quota", "--usage", "--occupancy", "--load-interval=15s"}
	withoutTeams = []string{"--quota=false", "--usage=false"}
)

// teamFleet is a crowdedFleet whose pods are spread over namespaces that each have a quota. No scheduler runs.
type teamFleet struct {
	*crowdedFleet
	teams int
	// window is for how long writes are counted, and for how long pods come and go.
	window time.Duration
}

// phase is what the controller writes while some pods run.
type phase struct {
	pods int
	// writes are for a minute, by resource.
	writes map[string]float64
}

// weight is a controller's memory, in MiB.
type weight struct {
	rested, busy footprint
	liveHeap     float64
}

func teamsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "teams", Short: "What quotas, usage, load and occupancy cost the controller", Args: cobra.NoArgs}
	nodes := cmd.Flags().Uint("nodes", manyNodes, "nodes, each of which ends up with 16 pods")
	teams := cmd.Flags().Uint("namespaces", 500, "namespaces, each with a quota")
	window := cmd.Flags().Duration("window", time.Minute, "for how long writes are counted, and for how long pods come and go")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *teams == 0 || *teams > *nodes || *window <= 0 {
			return errors.New("give --namespaces from 1 to the number of --nodes, and a --window above zero")
		}
		crowded, err := newCrowdedFleet(cmd.Context())
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, crowded.close()) }()
		f := &teamFleet{crowdedFleet: crowded, teams: int(*teams), window: *window}
		return f.run(cmd.Context(), int(*nodes))
	}
	return cmd
}

func (f *teamFleet) run(ctx context.Context, nodes int) error {
	if err := inParallel(f.teams, func(i int) error { return f.addTeam(ctx, teamName(i)) }); err != nil {
		return err
	}
	names, err := f.addNodes(ctx, nodes)
	if err != nil {
		return err
	}
	var first, others []tenant
	for i, node := range names {
		for j, t := range tenantsOf(node) {
			// Every namespace has pods in both phases.
			t.namespace = teamName((i + j) % f.teams)
			if j%podGrowth == 0 {
				first = append(first, t)
			} else {
				others = append(others, t)
			}
		}
	}

	if err := f.houseAll(ctx, first); err != nil {
		return err
	}
	few, err := f.measure(ctx, len(first), withTeams)
	if err != nil {
		return err
	}
	if err := errors.Join(f.stopController(), f.houseAll(ctx, others)); err != nil {
		return err
	}
	many, err := f.measure(ctx, len(first)+len(others), withTeams)
	if err != nil {
		return err
	}
	on, err := f.weigh(ctx)
	if err != nil {
		return err
	}
	// The two controllers cannot run at once, since this one deletes the other's ledgers. It lifts gates too, without a check.
	if _, err := f.measure(ctx, many.pods, withoutTeams); err != nil {
		return err
	}
	off, err := f.weigh(ctx)
	if err != nil {
		return err
	}
	printTeamCosts(fmt.Sprintf("%d nodes and %d namespaces", nodes, f.teams), off, on, few, many)
	return nil
}

// weigh reads the memory of a controller that has rested, has pods come and go for a while, reads it again and stops the controller.
//
// Go lets a heap grow to twice its live part before it collects. At rest, the resident set therefore shows how far the
// last cycle has come as much as what a job keeps. While pods come and go, both controllers complete their cycles.
func (f *teamFleet) weigh(ctx context.Context) (w weight, err error) {
	proc := fmt.Sprint("/proc/", f.controller.Process.Pid)
	if w.rested, err = readFootprint(proc); err != nil {
		return w, err
	}
	for i, began := 0, time.Now(); time.Since(began) < f.window; i++ {
		if err := f.passGate(ctx, teamName(i%f.teams)); err != nil {
			return w, err
		}
	}
	if w.busy, err = readFootprint(proc); err != nil {
		return w, err
	}
	metrics, err := f.controllerMetrics(ctx)
	if err != nil {
		return w, err
	}
	live, err := sumSeries(metrics, "go_gc_heap_live_bytes", func(string) bool { return true })
	w.liveHeap = live / (1 << 20)
	return w, errors.Join(err, f.stopController())
}

func teamName(i int) string { return fmt.Sprint("team-", i) }

// addTeam adds a namespace with a quota that its pods do not use up.
func (f *teamFleet) addTeam(ctx context.Context, name string) error {
	core := f.client.CoreV1()
	team := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := core.Namespaces().Create(ctx, team, metav1.CreateOptions{}); err != nil {
		return err
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	_, accountErr := core.ServiceAccounts(name).Create(ctx, account, metav1.CreateOptions{})
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "devices"}}
	quota.Spec.Hard = corev1.ResourceList{v1alpha1.QuotaGPUMemory: resource.MustParse("1Pi")}
	_, quotaErr := core.ResourceQuotas(name).Create(ctx, quota, metav1.CreateOptions{})
	return errors.Join(accountErr, quotaErr)
}

func (f *teamFleet) houseAll(ctx context.Context, tenants []tenant) error {
	began := time.Now()
	err := inParallel(len(tenants), func(i int) error { return f.house(ctx, tenants[i]) })
	fmt.Printf("Stored %d pods in %v.\n", len(tenants), time.Since(began).Round(time.Second))
	return err
}

// measure starts a controller, lets it catch up, and counts its writes.
func (f *teamFleet) measure(ctx context.Context, pods int, flags []string) (p phase, err error) {
	p.pods = pods
	began := time.Now()
	if f.controller, err = f.startController(ctx, "teams", flags...); err != nil {
		return p, err
	}
	if err := inParallel(min(gatedPods, f.teams), func(i int) error { return f.passGate(ctx, teamName(i)) }); err != nil {
		return p, fmt.Errorf("%w; the controller's log ends:\n%s", err, f.lab.LogTail("teams", 10))
	}
	// At its start the controller brings every node's label and every quota's status up to date.
	if err := f.awaitQuiet(ctx, "nodes", "resourcequotas", "quotaledgers", "occupancies"); err != nil {
		return p, err
	}
	fmt.Printf("The controller caught up with %d pods in %v.\n", pods, time.Since(began).Round(time.Second))
	if p.writes, err = f.countWrites(ctx, f.window); err != nil {
		return p, err
	}
	for name := range p.writes {
		p.writes[name] /= f.window.Minutes()
	}
	return p, nil
}

// passGate has the controller lift the gate of one pod, and removes the pod again.
func (f *teamFleet) passGate(ctx context.Context, team string) error {
	p := &workPod{job: job{size: size1g}, namespace: team, name: "gated", gated: true}
	if _, _, err := f.createWithClaim(ctx, p, ""); err != nil {
		return err
	}
	err := await(ctx, "the controller has lifted a gate", func(ctx context.Context) (bool, error) {
		pod, err := f.client.CoreV1().Pods(team).Get(ctx, p.name, metav1.GetOptions{})
		return err == nil && len(pod.Spec.SchedulingGates) == 0, err
	})
	return errors.Join(err, f.remove(ctx, []*workPod{p}))
}

// awaitQuiet waits until nobody has written some resources for a while. It fails if a job never stops writing one of them.
func (f *teamFleet) awaitQuiet(ctx context.Context, resources ...string) error {
	return await(ctx, "nobody writes "+strings.Join(resources, ", "), func(ctx context.Context) (bool, error) {
		writes, err := f.countWrites(ctx, quietTime)
		return !slices.ContainsFunc(resources, func(name string) bool { return writes[name] > 0 }), err
	})
}

// countWrites counts the writes of all clients for a while, by resource.
func (f *teamFleet) countWrites(ctx context.Context, during time.Duration) (map[string]float64, error) {
	counts := map[string]float64{}
	add := func(sign float64) error {
		text, err := f.client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		for name, count := range writesByResource(text) {
			counts[name] += sign * count
		}
		return err
	}
	if err := add(-1); err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(during):
	}
	err := add(+1)
	maps.DeleteFunc(counts, func(_ string, count float64) bool { return count == 0 })
	return counts, err
}

var requestSeries = regexp.MustCompile(`(?m)^apiserver_request_total(\{.*[,{]resource="([^"]*)".*\}) (\S+)$`)

func writesByResource(metrics []byte) map[string]float64 {
	counts := map[string]float64{}
	for _, series := range requestSeries.FindAllStringSubmatch(string(metrics), -1) {
		if count, err := strconv.ParseFloat(series[3], 64); err == nil && isWriteOtherThanLease(series[1]) {
			counts[series[2]] += count
		}
	}
	return counts
}

func printTeamCosts(title string, off, on weight, few, many phase) {
	memory := table{{"", "WITHOUT", "WITH", "WITH / WITHOUT"}}
	row := func(what string, without, with float64) {
		memory.add(what, fmt.Sprintf("%.0f MiB", without), fmt.Sprintf("%.0f MiB", with), judgeRatio(what, with, without, maxTeamsMemoryRatio))
	}
	row("memory at rest", off.rested.now, on.rested.now)
	row("memory while pods come and go", off.busy.now, on.busy.now)
	row("peak memory", off.busy.peak, on.busy.peak)
	row("live heap", off.liveHeap, on.liveHeap)
	memory.print(fmt.Sprintf("The controller with the jobs for teams, on %s with %d pods", title, many.pods))

	writes := table{{"RESOURCE", fmt.Sprint(few.pods, " PODS"), fmt.Sprint(many.pods, " PODS"), "GROWTH"}}
	written := maps.Clone(few.writes)
	maps.Copy(written, many.writes)
	var before, after float64
	for _, name := range slices.Sorted(maps.Keys(written)) {
		writes.add(name, fmt.Sprintf("%.0f", few.writes[name]), fmt.Sprintf("%.0f", many.writes[name]), "")
		before, after = before+few.writes[name], after+many.writes[name]
	}
	growth := judgeRatio("the growth of writes", after, before, maxWriteGrowth)
	writes.add("all", fmt.Sprintf("%.0f", before), fmt.Sprintf("%.0f", after), growth)
	writes.print("Writes in a minute")
}
