package kubectl

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// chipAction does something to a chip, and returns the words that say what became of the chip.
type chipAction func(ctx context.Context, client kubernetes.Interface, s *snapshot.Snapshot, ref cluster.ChipRef) (string, error)

func (p *plugin) chipCommand(verb, short string, act chipAction) *cobra.Command {
	cmd := &cobra.Command{
		Use:               verb + " NODE/CHIP",
		Short:             short,
		Long:              short + ".\n\nIf several drivers on the node have a chip of that name, write NODE/DRIVER/CHIP.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: p.complete(chipNames),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ref, err := cluster.ParseChipRef(args[0])
		if err != nil {
			return err
		}
		s, err := p.readSnapshot(cmd.Context())
		if err != nil {
			return err
		}
		if gaps := s.Gaps.In(snapshot.Slices, snapshot.TaintRules); len(gaps) > 0 {
			return fmt.Errorf("%s; ask an administrator to run this", p.describeGaps(gaps))
		}
		client, err := p.client()
		if err != nil {
			return err
		}
		outcome, err := act(cmd.Context(), client, s, ref)
		if err != nil {
			return err
		}
		p.say("%s %s", args[0], outcome)
		return nil
	}
	return cmd
}

func (p *plugin) cordonCommand() *cobra.Command {
	var reason string
	cmd := p.chipCommand("cordon", "Keep new pods off a chip; those on it stay",
		func(ctx context.Context, client kubernetes.Interface, s *snapshot.Snapshot, ref cluster.ChipRef) (string, error) {
			return p.cordonChip(ctx, client, s, ref, reason)
		})
	addReasonFlag(cmd, &reason)
	return cmd
}

func addReasonFlag(cmd *cobra.Command, reason *string) {
	cmd.Flags().StringVar(reason, "reason", "", "why the chip is out of service, for others to see")
}

func (p *plugin) uncordonCommand() *cobra.Command {
	return p.chipCommand("uncordon", "Put a chip back in service", p.uncordonChip)
}

func (p *plugin) cordonChip(
	ctx context.Context, client kubernetes.Interface, s *snapshot.Snapshot, ref cluster.ChipRef, reason string,
) (string, error) {
	c := cluster.New(s)
	chip, err := c.FindChip(ref)
	if err != nil {
		return "", err
	}
	p.sayShares(c, chip)
	rules := cordon.Rules(chip)
	if err := cordon.CreateWithReason(ctx, client, rules, s.TaintRules, reason); err != nil {
		return "", err
	}
	err = cordon.AwaitAcknowledgement(ctx, client, rules[0])
	if errors.Is(err, cordon.ErrIgnored) {
		// The rules stay, because they do work if only kube-controller-manager is slow or down.
		return "", fmt.Errorf("new pods may still land on %s: %w\n`kubectl cordon %s` closes the whole node, "+
			"and `kubectl kerf uncordon %[1]s` removes the rules", ref, err, ref.Node)
	}
	return "cordoned", err
}

func (p *plugin) uncordonChip(ctx context.Context, client kubernetes.Interface, s *snapshot.Snapshot, ref cluster.ChipRef) (string, error) {
	lifted, err := cordon.RulesToLift(s.TaintRules, cluster.New(s), ref)
	if err != nil {
		return "", err
	}
	if err := cordon.Delete(ctx, client, lifted); err != nil {
		return "", err
	}
	s.TaintRules = slices.DeleteFunc(s.TaintRules, func(rule *resourceapi.DeviceTaintRule) bool { return slices.Contains(lifted, rule) })
	// A chip that is no longer published has no taints to warn of.
	if chip, err := cluster.New(s).FindChip(ref); err == nil && len(chip.Taints()) > 0 {
		p.warn("Warning: devices of %s still have taints that are not its cordon: %s.", chip.DisplayName(), join(chip.Taints()))
	}
	if len(lifted) == 0 {
		return "has no cordon; nothing was changed", nil
	}
	return "uncordoned", nil
}
