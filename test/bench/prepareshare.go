package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/harness"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

// timedTwin is shared, while gpu-0 is partitioned.
const timedTwin = "gpu-1-shared"

func shareCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "share", Short: "Prepare of a share of an open twin, beside that of a partition", Args: cobra.NoArgs}
	samples := cmd.Flags().Uint("samples", 500, "claims of each kind to time")
	drivers := cmd.Flags().UintSlice("drivers", []uint{580, 615}, "versions of NVIDIA's driver, which decide what limits a share")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		t := table{{"MEMORY LIMITED BY", "A GPU INSTANCE IS CREATED IN", "SHARE", "PARTITION", "SHARE / PARTITION"}}
		for _, driver := range *drivers {
			if err := timeShareInLab(cmd.Context(), &t, fmt.Sprint("h100-80:2:driver=", driver), max(int(*samples), 1)); err != nil {
				return err
			}
		}
		t.print("The median time to prepare one claim")
		return nil
	}
	return cmd
}

// timeShareInLab adds the rows of one node to the table. In the kubelet's place, it calls
// a Kerf that the chart has installed, and which therefore has its MPS pod.
func timeShareInLab(ctx context.Context, t *table, hardware string, samples int) (err error) {
	dir, err := os.MkdirTemp("", "kerf-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l, err := lab.Up(ctx, lab.Options{Dir: filepath.Join(dir, "lab"), Hardware: hardware})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Down()) }()
	mechanism, err := mechanismOf(ctx, l, timedTwin)
	if err != nil {
		return err
	}
	plugin, err := harness.ConnectInLab(l, lab.GPUDriver)
	if err != nil {
		return err
	}
	defer plugin.Close()
	share, partition, err := claimsBesideNeighbours(ctx, l, plugin)
	if err != nil {
		return err
	}
	for _, run := range []struct {
		create  time.Duration
		samples int
	}{{0, samples}, {createTime, 1 + samples/10}} {
		if err := l.Node().SetLatency(sim.Latency{Calls: map[string]time.Duration{createCall: run.create}}); err != nil {
			return err
		}
		ours, theirs, err := medianPrepares(ctx, plugin, share, partition, run.samples)
		if err != nil {
			return err
		}
		what := fmt.Sprintf("the time to prepare a share under %s, beside a partition that is created in %s,", mechanism, run.create)
		t.add(mechanism, run.create.String(), milliseconds(ours), milliseconds(theirs), judgeRatio(what, ours.Seconds(), theirs.Seconds(), 1))
	}
	return nil
}

func mechanismOf(ctx context.Context, l *lab.Lab, twin string) (string, error) {
	list, err := l.Client().ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	for _, slice := range list.Items {
		for _, d := range slice.Spec.Devices {
			if d.Name == twin {
				return *d.Attributes[v1alpha1.AttributeEnforcement].StringValue, nil
			}
		}
	}
	return "", fmt.Errorf("%s is not published", twin)
}

// claimsBesideNeighbours returns two claims, each for a GPU on which it has prepared another of the same kind.
func claimsBesideNeighbours(ctx context.Context, l *lab.Lab, plugin *harness.Plugin) (
	share, partition *resourceapi.ResourceClaim, err error,
) {
	var partitions, shares [2]*resourceapi.ResourceClaim
	for i := range 2 {
		var partitionErr, shareErr error
		partitions[i], partitionErr = harness.Allocate(ctx, l.Client(), lab.GPUDriver, fmt.Sprint("gpu-0-mig-1g10gb-19-", i))
		shares[i], shareErr = harness.AllocateShare(ctx, l.Client(), lab.GPUDriver, timedTwin, "10Gi", "20")
		if err := errors.Join(partitionErr, shareErr); err != nil {
			return nil, nil, err
		}
	}
	for _, neighbour := range []*resourceapi.ResourceClaim{partitions[0], shares[0]} {
		if _, err := plugin.Prepare(ctx, neighbour); err != nil {
			return nil, nil, err
		}
	}
	return shares[1], partitions[1], nil
}

// medianPrepares prepares and releases two claims in turn.
func medianPrepares(ctx context.Context, plugin *harness.Plugin, first, second *resourceapi.ResourceClaim, samples int) (
	firstTime, secondTime time.Duration, err error,
) {
	times := map[*resourceapi.ResourceClaim][]time.Duration{}
	for round := range samples {
		for _, claim := range inTurn([]*resourceapi.ResourceClaim{first, second}, round) {
			began := time.Now()
			_, err := plugin.Prepare(ctx, claim)
			times[claim] = append(times[claim], time.Since(began))
			if err := errors.Join(err, plugin.Unprepare(ctx, claim)); err != nil {
				return 0, 0, err
			}
			time.Sleep(2 * pace)
		}
	}
	return quantile(times[first], 0.5), quantile(times[second], 0.5), nil
}
