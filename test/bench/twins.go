package main

import (
	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// leastThroughputWithTwins is the target, as a multiple of the throughput without them.
const leastThroughputWithTwins = 0.85

func twinsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "twins", Short: "What twins cost the scheduler when pods ask for partitions", Args: cobra.NoArgs}
	nodes := cmd.Flags().Uint("nodes", 100, "size of the cluster")
	run := addBatchFlags(cmd)
	profiles := cmd.Flags().StringSlice("profiles", nil, "MIG profiles that get twins too, as in the setting shares.profiles")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		without, err := discover(cmd.Context(), typicalMix.models)
		if err != nil {
			return err
		}
		with, err := discoverSharing(cmd.Context(), typicalMix.models, v1alpha1.Shares{Profiles: *profiles})
		if err != nil {
			return err
		}
		theirs := &layout{name: "WITHOUT TWINS", hardware: without, order: v1alpha1.Pack}
		ours := &layout{name: "WITH TWINS", hardware: with, order: v1alpha1.Pack}
		return run.compare(cmd.Context(), int(*nodes), theirs, ours, func(mix) float64 { return leastThroughputWithTwins })
	}
	return cmd
}
