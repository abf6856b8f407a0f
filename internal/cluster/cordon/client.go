package cordon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

const (
	createTimeout      = 10 * time.Second
	acknowledgeTimeout = 15 * time.Second
	pollInterval       = 100 * time.Millisecond
)

// Create stores those of the rules that do not exist.
func Create(ctx context.Context, client kubernetes.Interface, rules []*resourceapi.DeviceTaintRule) error {
	for _, rule := range rules {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// The request ignores cancellation, since a cancelled request could still store its rule after the caller has cleaned up.
		request, cancel := context.WithTimeout(context.WithoutCancel(ctx), createTimeout)
		_, err := client.ResourceV1().DeviceTaintRules().Create(request, rule, metav1.CreateOptions{})
		cancel()
		if apierrors.IsNotFound(err) {
			return errors.New("the cluster has no DeviceTaintRules in resource.k8s.io/v1; they come with Kubernetes 1.37")
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("taint %s: %w", *rule.Spec.DeviceSelector.Device, err)
		}
	}
	return nil
}

// CreateWithReason is Create for rules that say why they exist. The reason replaces
// that of the rules that are among the stored ones, unless the reason is empty.
func CreateWithReason(ctx context.Context, client kubernetes.Interface, rules, stored []*resourceapi.DeviceTaintRule, reason string) error {
	if reason == "" {
		return Create(ctx, client, rules)
	}
	annotations := map[string]string{v1alpha1.AnnotationReason: reason}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": annotations}})
	if err != nil {
		return err
	}
	for _, rule := range rules {
		rule.Annotations = annotations
		outdated := func(old *resourceapi.DeviceTaintRule) bool {
			return old.Name == rule.Name && old.Annotations[v1alpha1.AnnotationReason] != reason
		}
		if !slices.ContainsFunc(stored, outdated) {
			continue
		}
		_, err := client.ResourceV1().DeviceTaintRules().Patch(ctx, rule.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("change the reason of DeviceTaintRule %s: %w", rule.Name, err)
		}
	}
	return Create(ctx, client, rules)
}

// ErrIgnored is for a cluster that stores DeviceTaintRules and does not act on them.
var ErrIgnored = errors.New("kube-controller-manager has not acknowledged the DeviceTaintRules, so the scheduler probably ignores them; " +
	"check that the feature gates DRADeviceTaints and DRADeviceTaintRules are on in both")

// AwaitAcknowledgement waits until a stored rule has a status. The API server
// accepts rules even with their feature gates off, and the scheduler's gates
// cannot be read. But kube-controller-manager gives each rule a status only if
// the gates are on, and a control plane usually has the same gates throughout.
func AwaitAcknowledgement(ctx context.Context, client kubernetes.Interface, rule *resourceapi.DeviceTaintRule) error {
	// List, and not Get: the user needs the right to list rules anyway, and so needs no further right.
	byName := metav1.ListOptions{FieldSelector: metav1.ObjectNameField + "=" + rule.Name}
	deadline := time.Now().Add(acknowledgeTimeout)
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		stored, err := client.ResourceV1().DeviceTaintRules().List(ctx, byName)
		switch {
		case err != nil:
			return false, fmt.Errorf("read DeviceTaintRule %s back: %w", rule.Name, err)
		case len(stored.Items) == 0:
			return false, fmt.Errorf("DeviceTaintRule %s was deleted meanwhile; try again", rule.Name)
		case len(stored.Items[0].Status.Conditions) > 0:
			return true, nil
		case time.Now().After(deadline):
			return false, ErrIgnored
		}
		return false, nil
	})
}

// Delete removes as many of the rules as it can, and returns the first error.
func Delete(ctx context.Context, client kubernetes.Interface, rules []*resourceapi.DeviceTaintRule) (first error) {
	for _, rule := range rules {
		err := client.ResourceV1().DeviceTaintRules().Delete(ctx, rule.Name, metav1.DeleteOptions{})
		if first == nil && !apierrors.IsNotFound(err) {
			first = err
		}
	}
	return first
}
