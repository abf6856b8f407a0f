package kubectl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// drain is one run of the command drain, with its flags.
type drain struct {
	*plugin
	reason                                          string
	timeout                                         time.Duration
	dryRun, force, ignoreDaemonSets, deleteEmptyDir bool
}

func (p *plugin) drainCommand() *cobra.Command {
	d := &drain{plugin: p}
	cmd := p.chipCommand("drain", "Cordon a chip, evict its pods, and wait until they have gone", d.run)
	addReasonFlag(cmd, &d.reason)
	flags := cmd.Flags()
	flags.DurationVar(&d.timeout, "timeout", 0, "how long to wait for the pods to go, or 0 for no limit")
	flags.BoolVar(&d.dryRun, "dry-run", false, "print the pods that would be evicted, and change nothing")
	flags.BoolVar(&d.force, "force", false, "also evict pods that have no controller to replace them")
	flags.BoolVar(&d.ignoreDaemonSets, "ignore-daemonsets", false, "leave the pods of DaemonSets on the chip")
	flags.BoolVar(&d.deleteEmptyDir, "delete-emptydir-data", false, "also evict pods that have an emptyDir on disk, whose data is lost")
	return cmd
}

func (d *drain) run(ctx context.Context, client kubernetes.Interface, s *snapshot.Snapshot, ref cluster.ChipRef) (string, error) {
	if gaps := s.Gaps.In(snapshot.Claims, snapshot.Pods); len(gaps) > 0 {
		return "", fmt.Errorf("%s; ask an administrator to run this", d.describeGaps(gaps))
	}
	if d.dryRun {
		c := cluster.New(s)
		if chip, err := c.FindChip(ref); err == nil { // podsToEvict reports the error
			d.sayShares(c, chip)
		}
		pods, err := d.podsToEvict(ctx, ref)
		for _, pod := range pods {
			d.say("evicting %s (dry run)", pod)
		}
		return "drained (dry run)", err
	}
	if _, err := d.cordonChip(ctx, client, s, ref, d.reason); err != nil {
		return "", err
	}
	d.say("%s cordoned", ref)
	if err := d.evictAll(ctx, client, ref); err != nil {
		return "", fmt.Errorf("%w\n%s stays cordoned; `kubectl kerf uncordon %[2]s` puts it back in service", err, ref)
	}
	return "drained", nil
}

func (d *drain) evictAll(ctx context.Context, client kubernetes.Interface, ref cluster.ChipRef) error {
	pods, err := d.podsToEvict(ctx, ref)
	if err != nil {
		return err
	}
	waiting := ctx
	if d.timeout > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeoutCause(ctx, d.timeout, fmt.Errorf("the --timeout of %s has passed", d.timeout))
		defer cancel()
	}
	message := fmt.Sprintf("Evicted because an operator drains the chip %s", ref)
	if d.reason != "" {
		message += ": " + d.reason
	}
	if err := (cordon.Drainer{Client: client, Message: message, Progress: d.say, Warn: d.warn}).Drain(waiting, pods); err != nil {
		return err
	}
	// Evicting newcomers too might never end, since their own replacements could come back in the same way.
	newcomers, err := d.podsToEvict(ctx, ref)
	if len(newcomers) > 0 {
		return fmt.Errorf("the chip has new pods: %s. A claim keeps its device while any pod uses it, and a claim may tolerate "+
			"the cordon. Run drain again, or scale their workloads to 0", join(newcomers))
	}
	return err
}

// podsToEvict reads the cluster anew, since pods may land on the chip until it is cordoned.
func (d *drain) podsToEvict(ctx context.Context, ref cluster.ChipRef) ([]*cluster.Pod, error) {
	s, err := d.readSnapshot(ctx, snapshot.Quotas)
	if err != nil {
		return nil, err
	}
	c := cluster.New(s)
	chip, err := c.FindChip(ref)
	if err != nil {
		return nil, err
	}
	pods, err := d.selectPods(cordon.PodsOn(c, chip))
	d.warnOfQuota(ctx, c, pods)
	return pods, err
}

// warnOfQuota names the first pod whose replacement would wait for quota. That is no reason to leave a pod on a chip that must be emptied.
func (d *drain) warnOfQuota(ctx context.Context, c *cluster.Cluster, pods []*cluster.Pod) {
	var moves []defrag.Move
	for _, pod := range pods {
		if pod.Active() && metav1.GetControllerOf(pod) != nil {
			moves = append(moves, defrag.Move{Pod: pod})
		}
	}
	if _, err := defrag.CheckQuotaBudgets(ctx, c, moves, defrag.EnforcedBudgets(c)); err != nil {
		d.warn("Warning: %v.", err)
	}
}

// selectPods returns the pods to evict. It fails if any of them needs a flag that was not given.
func (d *drain) selectPods(onChip []*cluster.Pod) (pods []*cluster.Pod, err error) {
	onDisk := func(v corev1.Volume) bool {
		return v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault
	}
	for _, pod := range onChip {
		owner := metav1.GetControllerOf(pod)
		switch {
		case pod.DeletionTimestamp != nil:
			// The pod is only waited for.
		case owner != nil && owner.Kind == "DaemonSet":
			if !d.ignoreDaemonSets {
				err = errors.Join(err, fmt.Errorf("%s belongs to a DaemonSet; add --ignore-daemonsets to leave it on the chip", pod))
			}
			continue
		case owner == nil && !d.force:
			err = errors.Join(err, fmt.Errorf("%s has no controller to replace it; add --force to evict it", pod))
		case slices.ContainsFunc(pod.Spec.Volumes, onDisk) && !d.deleteEmptyDir:
			err = errors.Join(err, fmt.Errorf("%s would lose the data of an emptyDir; add --delete-emptydir-data to evict it", pod))
		}
		pods = append(pods, pod)
	}
	if err != nil {
		return nil, err
	}
	return pods, nil
}
