package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/harness"
	"github.com/kerf-dra/kerf/test/lab"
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

func shareCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "share", Short: "Prepare of a share of an open twin, beside that of a partition", Args: cobra.NoArgs}
	samples := cmd.Flags().Uint("samples", 500, "claims of each kind to time")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		warnOfFreeSyncs()
		s, err := contender{command: kerfCommand}.setUp(cmd.Context())
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.stop()) }()
		if err := s.start(cmd.Context()); err != nil {
			return err
		}
		return s.compareShareWithPartition(cmd.Context(), max(int(*samples), 1))
	}
	return cmd
}

// compareShareWithPartition times the two in turn, each on a GPU where one other claim of its kind stays prepared.
func (s *session) compareShareWithPartition(ctx context.Context, samples int) error {
	var partitions, shares [2]*resourceapi.ResourceClaim
	for i := range 2 {
		var partitionErr, shareErr error
		partitions[i], partitionErr = harness.Allocate(ctx, s.lab.Client(), lab.GPUDriver, fmt.Sprint("gpu-0-mig-1g10gb-19-", i))
		shares[i], shareErr = harness.AllocateShare(ctx, s.lab.Client(), lab.GPUDriver, "gpu-1-shared", "10Gi")
		if err := errors.Join(partitionErr, shareErr); err != nil {
			return err
		}
	}
	if err := errors.Join(s.prepare(ctx, partitions[0]), s.prepare(ctx, shares[0])); err != nil {
		return err
	}
	share, partition := shares[1], partitions[1]
	times := map[*resourceapi.ResourceClaim][]time.Duration{}
	for round := range samples {
		for _, claim := range inTurn([]*resourceapi.ResourceClaim{share, partition}, round) {
			began := time.Now()
			err := s.prepare(ctx, claim)
			times[claim] = append(times[claim], time.Since(began))
			if err := errors.Join(err, s.plugin.Unprepare(ctx, claim)); err != nil {
				return err
			}
			time.Sleep(2 * pace)
		}
	}
	ours, theirs := quantile(times[share], 0.5), quantile(times[partition], 0.5)
	t := table{{"TIME", "SHARE", "PARTITION", "RATIO"}}
	t.add("median", milliseconds(ours), milliseconds(theirs), judgeRatio("the time to prepare a share", ours.Seconds(), theirs.Seconds(), 1))
	t.print("Prepare of one claim, on hardware that answers at once")
	return nil
}
