package kubectl

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cordon"
	"github.com/kerf-dra/kerf/internal/snapshot"
)

type rules = []*resourceapi.DeviceTaintRule

func chipNames(c *cluster.Cluster) (names []string) {
	for _, n := range c.Nodes {
		for _, chip := range n.Chips {
			names = append(names, n.Name+"/"+chip.Name)
		}
	}
	return names
}

// chipCommand acts on the rules that a chip has, and those that would cordon it.
func (p *plugin) chipCommand(verb, short string, act func(ctx context.Context, client kubernetes.Interface, existing, wanted rules) error) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NODE/CHIP", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: p.complete(chipNames)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := p.snapshot(cmd.Context())
		if err != nil {
			return err
		}
		if gaps := s.Gaps.In(snapshot.Slices, snapshot.TaintRules); len(gaps) > 0 {
			return fmt.Errorf("%s; ask an administrator to run this", p.lacking(gaps))
		}
		node, name, _ := strings.Cut(args[0], "/")
		var devices []*cluster.Device
		if n := cluster.New(s).Node(node); n != nil && n.Chip(name) != nil {
			devices = n.Chip(name).Devices
		}
		existing := cordon.Of(s.TaintRules, node, name, devices)
		if len(devices) == 0 && (len(existing) == 0 || verb == "cordon") {
			return fmt.Errorf("there is no chip %q; write it like my-node/gpu-0, as `kubectl kerf map` shows them", args[0])
		}
		var wanted rules
		for _, d := range devices {
			wanted = append(wanted, cordon.Rule(v1alpha1.TaintCordoned, d))
		}
		client, err := p.client()
		if err != nil {
			return err
		}
		if err := act(cmd.Context(), client, existing, wanted); err != nil {
			return err
		}
		p.say("%s %sed", args[0], verb)
		return nil
	}
	return cmd
}

func (p *plugin) cordonCommand() *cobra.Command {
	return p.chipCommand("cordon", "Keep new pods off a chip; those on it stay", func(ctx context.Context, client kubernetes.Interface, _, wanted rules) error {
		return cordon.Create(ctx, client, wanted)
	})
}

func (p *plugin) uncordonCommand() *cobra.Command {
	return p.chipCommand("uncordon", "Put a chip back in service", func(ctx context.Context, client kubernetes.Interface, existing, _ rules) error {
		return cordon.Delete(ctx, client, existing)
	})
}
