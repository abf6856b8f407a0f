package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kerf-dra/kerf/internal/cluster/usage"
	"github.com/kerf-dra/kerf/test/lab"
)

// usageTolerance is the most by which the accounted time may differ from the hardware's record.
const usageTolerance = 0.01

func usageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "usage", Short: "The accounted time beside the hardware's record, despite kills", Args: cobra.NoArgs}
	var c churn
	cmd.Flags().DurationVar(&c.length, "length", 5*time.Minute, "how long new pods are started")
	cmd.Flags().DurationVar(&c.longest, "longest", 5*time.Minute, "the longest life of a pod; the shortest is a second")
	cmd.Flags().Uint64Var(&c.seed, "seed", 1, "seed of the pods' lives")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if min(c.length, c.longest) < time.Second {
			return errors.New("--length and --longest must be at least 1s")
		}
		dir, err := os.MkdirTemp("", "kerf-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if c.lab, err = lab.Up(cmd.Context(), lab.Options{Dir: filepath.Join(dir, "lab"), Hardware: "h100-80:3", Controller: true}); err != nil {
			return err
		}
		return errors.Join(compareUsage(cmd.Context(), &c), c.lab.Down())
	}
	return cmd
}

func compareUsage(ctx context.Context, c *churn) error {
	if err := c.run(ctx); err != nil {
		return err
	}
	// The totals are final once they reach past the last deallocation.
	var summary usage.Summary
	err := wait.PollUntilContextTimeout(ctx, time.Second, stallTime, true, func(ctx context.Context) (_ bool, err error) {
		summary, err = readUsage(ctx, c.lab)
		return summary.Until.After(c.lastRelease.Add(-time.Second / 10)), err
	})
	if err != nil {
		return fmt.Errorf("wait for the totals: %w", err)
	}
	lifetimes, err := c.lab.Node().Lifetimes()
	if err != nil {
		return err
	}
	const all = "all"
	existed, accounted := map[string]float64{}, map[string]float64{all: 3600 * summary.Total.Device}
	for _, l := range lifetimes {
		existed[l.Profile] += l.Destroyed.Sub(l.Created).Seconds()
		existed[all] += l.Destroyed.Sub(l.Created).Seconds()
	}
	for _, item := range summary.Items {
		accounted[item.Group[usage.BySize]] = 3600 * item.Device
	}
	signed := func(ours, theirs float64) string { return fmt.Sprintf("%+.2f%%", 100*(ours/theirs-1)) }
	seconds := func(amount float64) string { return fmt.Sprintf("%.1f s", amount) }
	t := table{{"SIZE", "ACCOUNTED", "ON THE HARDWARE", "DIFFERENCE"}}
	for _, size := range append(slices.Clone(churnProfiles), all) {
		difference := signed(accounted[size], existed[size])
		if size == all {
			difference = judge("the difference", difference, math.Abs(accounted[all]/existed[all]-1) <= usageTolerance, "within 1%")
		}
		t.add(size, seconds(accounted[size]), seconds(existed[size]), difference)
	}
	t.print(fmt.Sprintf("Device time of %d partitions, with %d kills of the controller", len(lifetimes), c.kills))
	fmt.Printf("\nA watch that was never killed saw the claims allocated for %s, which differs from the hardware's time by %s.\n",
		seconds(c.allocated.Seconds()), signed(c.allocated.Seconds(), existed[all]))
	fmt.Printf("Shown as unobserved: %s, and %s of device time.\n",
		seconds(3600*summary.UnobservedHours), seconds(3600*summary.Total.UnobservedDevice))
	return nil
}

// readUsage asks the plugin, as an operator would.
func readUsage(ctx context.Context, l *lab.Lab) (summary usage.Summary, err error) {
	var stdout, stderr strings.Builder
	cmd := l.Kubectl(ctx, "kerf", "usage", "--all-namespaces", "--by=size", "--output=json")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := l.RunCommand(cmd); err != nil {
		return summary, fmt.Errorf("%w: %s", err, &stderr)
	}
	return summary, json.Unmarshal([]byte(stdout.String()), &summary)
}
