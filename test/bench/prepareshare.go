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
)

// timedTwin is shared, while gpu-0 is partitioned.
const timedTwin = "gpu-1-shared"

func shareCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "share", Short: "Prepare of a share of an open twin, beside that of a partition", Args: cobra.NoArgs}
	samples := cmd.Flags().Uint("samples", 500, "claims of each kind to time")
	drivers := cmd.Flags().UintSlice("drivers", []uint{580, 615}, "versions of NVIDIA's driver, which decide what limits a share")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		t := table{{"DRIVER", "MEMORY LIMITED BY", "SHARE", "PARTITION", "SHARE / PARTITION"}}
		for _, driver := range *drivers {
			times, err := timeShareInLab(cmd.Context(), fmt.Sprint("h100-80:2:driver=", driver), max(int(*samples), 1))
			if err != nil {
				return err
			}
			ours, theirs := quantile(times.share, 0.5), quantile(times.partition, 0.5)
			verdict := judgeRatio("the time to prepare a share under "+times.mechanism, ours.Seconds(), theirs.Seconds(), 1)
			t.add(fmt.Sprint(driver), times.mechanism, milliseconds(ours), milliseconds(theirs), verdict)
		}
		t.print("The median time to prepare one claim, on hardware that answers at once")
		return nil
	}
	return cmd
}

// prepareTimes are those of one node.
type prepareTimes struct {
	mechanism        string
	share, partition []time.Duration
}

// timeShareInLab calls a Kerf that the chart has installed, and so has its MPS pod, in the kubelet's place.
func timeShareInLab(ctx context.Context, hardware string, samples int) (times prepareTimes, err error) {
	dir, err := os.MkdirTemp("", "kerf-")
	if err != nil {
		return times, err
	}
	defer os.RemoveAll(dir)
	l, err := lab.Up(ctx, lab.Options{Dir: filepath.Join(dir, "lab"), Hardware: hardware})
	if err != nil {
		return times, err
	}
	defer func() { err = errors.Join(err, l.Down()) }()
	plugin, err := harness.ConnectInLab(l, lab.GPUDriver)
	if err != nil {
		return times, err
	}
	defer plugin.Close()
	if times.mechanism, err = mechanismOf(ctx, l, timedTwin); err != nil {
		return times, err
	}
	times.share, times.partition, err = timeShareAndPartition(ctx, l, plugin, samples)
	return times, err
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

// timeShareAndPartition times the two in turn, each on a GPU where one other claim of its kind stays prepared.
func timeShareAndPartition(ctx context.Context, l *lab.Lab, plugin *harness.Plugin, samples int) (
	shareTimes, partitionTimes []time.Duration, err error,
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
	share, partition := shares[1], partitions[1]
	times := map[*resourceapi.ResourceClaim][]time.Duration{}
	for round := range samples {
		for _, claim := range inTurn([]*resourceapi.ResourceClaim{share, partition}, round) {
			began := time.Now()
			_, err := plugin.Prepare(ctx, claim)
			times[claim] = append(times[claim], time.Since(began))
			if err := errors.Join(err, plugin.Unprepare(ctx, claim)); err != nil {
				return nil, nil, err
			}
			time.Sleep(2 * pace)
		}
	}
	return times[share], times[partition], nil
}
