package kubectl

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/explain"
	"github.com/kerf-dra/kerf/internal/snapshot"
)

// subject finds the pod or else the claim that an argument names.
func (p *plugin) subject(c *cluster.Cluster, argument string) (*cluster.Pod, *cluster.Claim, error) {
	kind, name, qualified := strings.Cut(argument, "/")
	if !qualified {
		kind, name = "pod", argument
	}
	namespace, resource := p.namespace(), snapshot.Pods
	switch kind, _, _ = strings.Cut(strings.ToLower(kind), "."); kind {
	case "pod", "pods", "po":
		if pod := c.Pod(namespace, name); pod != nil {
			return pod, nil, nil
		}
	case "claim", "claims", "resourceclaim", "resourceclaims":
		if resource = snapshot.Claims; c.Claim(namespace, name) != nil {
			return nil, c.Claim(namespace, name), nil
		}
	default:
		return nil, nil, fmt.Errorf("%q is neither a pod nor a claim; write NAME, pod/NAME or claim/NAME, and give the namespace with -n", argument)
	}
	if c.Gaps.Hides(resource, namespace) {
		return nil, nil, p.require(c.Gaps, resource)
	}
	return nil, nil, fmt.Errorf("%s %q not found in namespace %s; check the name and -n", resource, name, namespace)
}

type whyView struct {
	explain.Answer
	Missing snapshot.Gaps `json:"missing,omitempty"`
}

func (p *plugin) whyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "why POD|claim/NAME", Short: "Tell why a pod or a claim waits, and what to do", Args: cobra.ExactArgs(1), ValidArgsFunction: p.complete(p.waitingNames)}
	perNode := cmd.Flags().Duration("search-timeout", 10*time.Second, "how long the scheduler lets the allocator search one node")
	total := cmd.Flags().Duration("timeout", time.Minute, "when to stop examining nodes")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *perNode <= 0 || *total <= 0 {
			return fmt.Errorf("--search-timeout is %s and --timeout %s; give durations above zero", *perNode, *total)
		}
		c, err := p.load(cmd.Context())
		if err != nil {
			return err
		}
		pod, claim, err := p.subject(c, args[0])
		if err != nil {
			return err
		}
		var view whyView
		if explainer := (explain.Explainer{Cluster: c, PerNode: *perNode, Total: *total}); pod != nil {
			view.Answer = explainer.Pod(cmd.Context(), pod)
		} else {
			view.Answer = explainer.Claim(cmd.Context(), claim)
		}
		if view.Cause != explain.None {
			p.code = exitNoRoom
		}
		if view.Cause == explain.Unknown || len(view.Groups) > 0 {
			view.Missing = c.Gaps.In(snapshot.Slices, snapshot.Claims, snapshot.Classes, snapshot.TaintRules, snapshot.Pods, snapshot.Nodes)
			defer p.partial(view.Missing, "They may hide another cause.")
		}
		if p.structured() {
			return printData(p, view)
		}
		return p.printAnswer(view.Answer)
	}
	return p.reading(cmd, allFormats...)
}

func (p *plugin) printAnswer(a explain.Answer) error {
	if a.Cause == explain.None {
		p.say("%s", a.Message)
	} else {
		p.say("%s: %s", a.Cause, a.Message)
	}
	if a.Remedy != "" {
		p.say("%s", a.Remedy)
	}
	if len(a.Groups) == 0 {
		return nil
	}
	rows := [][]string{{"CAUSE", "NODES", "DETAIL"}}
	for _, g := range a.Groups {
		rows = append(rows, []string{string(g.Cause), p.few(g.Nodes), g.Detail})
	}
	p.say("")
	return p.printTable(rows, 0)
}
