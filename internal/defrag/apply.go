package defrag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cordon"
)

const (
	poll = 500 * time.Millisecond
	// settle is how long the scheduler gets to see the taints.
	settle      = 2 * time.Second
	undoTimeout = 30 * time.Second
)

// Apply evicts the plan's pods and waits until each has a replacement on a node.
// Meanwhile the chips concerned are tainted but for the planned destinations, so
// a replacement lands there or on some other chip, and never in the way.
func Apply(ctx context.Context, client kubernetes.Interface, plan Plan, progress func(string)) (err error) {
	known := sets.New[types.UID]()
	for _, move := range plan.Moves {
		if err := cmp.Or(checkTemplates(ctx, client, move.Pod), evict(ctx, client, move.Pod, metav1.DryRunAll)); err != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
		siblings, err := siblingsOf(ctx, client, move.Pod)
		if err != nil {
			return err
		}
		for _, pod := range siblings {
			known.Insert(pod.UID)
		}
	}

	rules := plan.rules()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
		defer cancel()
		if undoErr := cordon.Delete(ctx, client, rules); undoErr != nil {
			err = errors.Join(err, fmt.Errorf("%w; lift the taints with `kubectl delete devicetaintrules -l %s=defrag`", undoErr, v1alpha1.LabelPurpose))
		} else {
			progress("Lifted the taints.")
		}
	}()
	if err := cordon.Create(ctx, client, rules); err != nil {
		return err
	}
	progress(fmt.Sprintf("Tainted %d devices, to keep the room free.", len(rules)))
	select {
	case <-time.After(settle):
	case <-ctx.Done():
		return fmt.Errorf("%w; nothing was evicted", context.Cause(ctx))
	}
	// The last of a chain needs no other to go first, so a refusal strands none.
	var evicted []Move
	var refusal error
	for _, move := range slices.Backward(plan.Moves) {
		if refusal = evict(ctx, client, move.Pod); refusal != nil {
			break
		}
		evicted = append(evicted, move)
		progress(fmt.Sprintf("Evicted %s.", move.Pod))
	}
	for _, move := range evicted {
		replacement, err := awaitReplacement(ctx, client, move.Pod, known)
		if err != nil {
			return fmt.Errorf("wait for the replacement of %s: %w; `kubectl kerf why` tells what holds up a pod", move.Pod, err)
		}
		progress(fmt.Sprintf("%s replaces %s, on %s.", replacement.Name, move.Pod.Name, replacement.Spec.NodeName))
	}
	return refusal
}

// checkTemplates fails unless a replacement would ask for what the pod has.
func checkTemplates(ctx context.Context, client kubernetes.Interface, pod *cluster.Pod) error {
	for _, reference := range pod.Spec.ResourceClaims {
		name, _, _ := resourceclaim.Name(pod.Pod, &reference) // a running pod has its claims
		i := slices.IndexFunc(pod.Claims, func(c *cluster.Claim) bool { return name != nil && c.Name == *name })
		if reference.ResourceClaimTemplateName == nil || i < 0 {
			continue
		}
		template, err := client.ResourceV1().ResourceClaimTemplates(pod.Namespace).Get(ctx, *reference.ResourceClaimTemplateName, metav1.GetOptions{})
		if err == nil && !equality.Semantic.DeepEqual(template.Spec.Spec, pod.Claims[i].Spec) {
			err = fmt.Errorf("the template %s has changed", template.Name)
		}
		if err != nil {
			return fmt.Errorf("the replacement of %s might not start: %w; restore the template, or annotate the pod with %s", pod, err, v1alpha1.AnnotationDoNotMove)
		}
	}
	return nil
}

func (p Plan) rules() (rules []*resourceapi.DeviceTaintRule) {
	involved, destinations := slices.Clone(p.Room), sets.New[*cluster.Device]()
	for _, move := range p.Moves {
		involved = append(involved, move.To...)
		destinations.Insert(move.To...)
	}
	closed := sets.New[*cluster.Device]()
	for _, wanted := range involved {
		for _, d := range wanted.Node.Devices {
			if neighbours(d, wanted) && !destinations.Has(d) && !closed.Has(d) {
				closed.Insert(d)
				rules = append(rules, cordon.Rule(v1alpha1.TaintDefrag, d))
			}
		}
	}
	return rules
}

func evict(ctx context.Context, client kubernetes.Interface, pod *cluster.Pod, dryRun ...string) error {
	err := client.PolicyV1().Evictions(pod.Namespace).Evict(ctx, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	})
	if err != nil {
		return fmt.Errorf("evict %s: %w", pod, err)
	}
	return nil
}

// siblingsOf returns the pods that have the same controller.
func siblingsOf(ctx context.Context, client kubernetes.Interface, pod *cluster.Pod) ([]corev1.Pod, error) {
	list, err := client.CoreV1().Pods(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(other corev1.Pod) bool {
		owner := metav1.GetControllerOf(&other)
		return owner == nil || owner.UID != metav1.GetControllerOf(pod).UID
	}), nil
}

// awaitReplacement waits until a pod's devices are free, and a sibling that is
// not yet known has a node. It outlasts errors, since giving up lifts the taints.
func awaitReplacement(ctx context.Context, client kubernetes.Interface, pod *cluster.Pod, known sets.Set[types.UID]) (replacement corev1.Pod, err error) {
	err = wait.PollUntilContextCancel(ctx, poll, true, func(ctx context.Context) (bool, error) {
		for _, held := range pod.Claims {
			claim, err := client.ResourceV1().ResourceClaims(held.Namespace).Get(ctx, held.Name, metav1.GetOptions{})
			if !apierrors.IsNotFound(err) && (err != nil || claim.UID == held.UID && claim.Status.Allocation != nil) {
				return false, nil
			}
		}
		siblings, _ := siblingsOf(ctx, client, pod)
		i := slices.IndexFunc(siblings, func(p corev1.Pod) bool { return p.Spec.NodeName != "" && !known.Has(p.UID) })
		if i >= 0 {
			replacement = siblings[i]
			known.Insert(replacement.UID)
		}
		return i >= 0, nil
	})
	return replacement, err
}
