package kubectl

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/defrag"
	"github.com/kerf-dra/kerf/internal/explain"
)

type planView struct {
	// Room is the devices that the plan frees, as node/device. It is empty if there is no plan.
	Room         []string   `json:"room"`
	Moves        []moveView `json:"moves"`
	Obstacles    []string   `json:"obstacles,omitempty"`
	StoppedShort bool       `json:"stoppedShort,omitempty"`
}

type moveView struct {
	Pod  string   `json:"pod"`
	From []string `json:"from"`
	To   []string `json:"to"`
}

func places(devices []*cluster.Device) []string {
	names := []string{}
	for _, d := range devices {
		names = append(names, d.Node.Name+"/"+d.Name)
	}
	return names
}

func (p *plugin) defragCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "defrag --for POD|--profile PROFILE", Short: "Find the fewest evictions that make room, and with --apply carry them out",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("defrag takes no argument; write --for %[1]s or --profile %[1]s", args[0])
			}
			return nil
		}}
	flags := cmd.Flags()
	target := flags.String("for", "", "the waiting pod, or claim/NAME, to make room for")
	profile := flags.String("profile", "", "make room for one device of this profile, or for a whole chip")
	apply := flags.Bool("apply", false, "evict the pods")
	most := flags.Uint8("max-evictions", 8, "the most pods that a plan may evict")
	timeout := flags.Duration("timeout", 5*time.Minute, "how long --apply waits for the replacements")
	p.reading(cmd, allFormats...)
	cmd.MarkFlagsOneRequired("for", "profile")
	cmd.MarkFlagsMutuallyExclusive("for", "profile")
	cmd.MarkFlagsMutuallyExclusive("apply", "from")
	cobra.CheckErr(errors.Join(cmd.RegisterFlagCompletionFunc("for", p.complete(p.waitingNames)), cmd.RegisterFlagCompletionFunc("profile", p.complete(profileNames))))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		s, err := p.snapshot(ctx)
		if err != nil {
			return err
		}
		// A plan from a part of the cluster would evict pods in vain.
		if len(s.Gaps) > 0 {
			return fmt.Errorf("%s, and a plan needs the whole cluster; ask an administrator to run this", p.lacking(s.Gaps))
		}
		c := cluster.New(s)
		job, err := p.job(ctx, c, *target, *profile)
		if err != nil {
			return err
		}
		plan := defrag.Find(ctx, c, s.Budgets, job, defrag.Limits{Evictions: int(*most), Steps: defrag.DefaultSteps})
		if err := errors.Join(ctx.Err(), p.printPlan(plan, int(*most))); err != nil || len(plan.Moves) == 0 {
			return err
		}
		if !*apply {
			p.warn("Nothing was changed. Add --apply to evict them.")
			return nil
		}
		client, err := p.client()
		if err != nil {
			return err
		}
		signal.Ignore(syscall.SIGPIPE) // a closed pipe must not leave the taints behind
		ctx, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()
		return defrag.Apply(ctx, client, plan, func(line string) { p.warn("%s", line) })
	}
	return cmd
}

func checkProfile(c *cluster.Cluster, profile string) error {
	if known := profileNames(c); !slices.Contains(known, profile) {
		return fmt.Errorf("no chip has the profile %q; the cluster has %s", profile, strings.ReplaceAll(cell(known, len(known)), ",", ", "))
	}
	return nil
}

var beyondRoom = []explain.Cause{
	explain.MissingClaim, explain.MissingClass, explain.NoSuchDevice, explain.SelectorError, explain.TooLarge, explain.ImpossibleConstraint,
}

func (p *plugin) job(ctx context.Context, c *cluster.Cluster, target, profile string) (*defrag.Job, error) {
	if target == "" {
		return &defrag.Job{Profile: profile}, checkProfile(c, profile)
	}
	pod, claim, err := p.subject(c, target)
	if err != nil {
		return nil, err
	}
	var answer explain.Answer
	if explainer := (explain.Explainer{Cluster: c, PerNode: time.Second, Total: 10 * time.Second}); pod != nil {
		answer = explainer.Pod(ctx, pod)
	} else {
		answer = explainer.Claim(ctx, claim)
	}
	if slices.Contains(beyondRoom, answer.Cause) || pod != nil && len(pod.Spec.SchedulingGates) > 0 {
		return nil, fmt.Errorf("making room would not help. %s %s", answer.Message, answer.Remedy)
	}
	job := &defrag.Job{Pod: pod}
	if pod != nil && pod.Spec.NodeName == "" {
		job.Claims = c.Wants(pod)
	} else if claim != nil && claim.Status.Allocation == nil {
		job.Claims = append(job.Claims, claim.ResourceClaim)
	}
	if len(job.Claims) == 0 {
		return nil, fmt.Errorf("%s waits for no device; see `kubectl kerf why`", target)
	}
	return job, nil
}

func (p *plugin) printPlan(plan defrag.Plan, most int) error {
	view := planView{Room: places(plan.Room), Moves: []moveView{}, Obstacles: plan.Obstacles, StoppedShort: plan.StoppedShort}
	rows := [][]string{{"EVICT", "FROM", "HAS ROOM ON"}}
	for _, move := range plan.Moves {
		m := moveView{move.Pod.String(), places(move.From), places(move.To)}
		view.Moves, rows = append(view.Moves, m), append(rows, []string{m.Pod, p.few(m.From), p.few(m.To)})
	}
	if plan.Room == nil {
		p.code = exitNoRoom
	}
	for _, caveat := range plan.Caveats {
		p.warn("Warning: %s", caveat)
	}
	switch {
	case p.structured():
		return printData(p, view)
	case plan.Room != nil && len(plan.Moves) == 0:
		p.say("No eviction is needed: %s is free, or its pods are ending.", p.few(view.Room))
	case plan.Room != nil:
		p.say("This makes room on %s:", p.few(view.Room))
		return p.printTable(rows, 0)
	case plan.StoppedShort:
		p.say("No plan was found, but the search stopped short.")
	case plan.Capped:
		p.say("No plan has at most %d evictions; --max-evictions allows more.", most)
	default:
		p.say("No evictions would make room and leave each evicted pod a place.")
	}
	const listed = 10
	for _, obstacle := range plan.Obstacles[:min(len(plan.Obstacles), listed)] {
		p.say("  %s", obstacle)
	}
	if len(plan.Obstacles) > listed {
		p.say("  and %d more, which -o yaml lists", len(plan.Obstacles)-listed)
	}
	return nil
}
