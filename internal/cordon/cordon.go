// Package cordon takes devices out of service through DeviceTaintRules. Taints
// do not pass through counters, and a rule names one device or all of a pool,
// so a chip takes a rule for each of its devices.
package cordon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// Rule returns the rule that gives a device a taint. Running pods stay.
func Rule(key string, d *cluster.Device) *resourceapi.DeviceTaintRule {
	driver, pool := d.Driver(), d.ID.Pool.String()
	// A pool's name can be too long for an object's.
	hash := sha256.Sum256([]byte(driver + "/" + pool))
	rule := &resourceapi.DeviceTaintRule{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("kerf-%s-%x-%s", path.Base(key), hash[:6], d.Name)},
		Spec: resourceapi.DeviceTaintRuleSpec{
			DeviceSelector: &resourceapi.DeviceTaintSelector{Driver: &driver, Pool: &pool, Device: &d.Name},
			Taint:          resourceapi.DeviceTaint{Key: key, Effect: resourceapi.DeviceTaintEffectNoSchedule},
		},
	}
	rule.Labels = map[string]string{v1alpha1.LabelPurpose: path.Base(key)}
	if len(d.Chips) > 0 {
		rule.Labels[v1alpha1.LabelChip] = d.Chips[0].Name
	}
	return rule
}

// Of returns those of the rules that Rule has made for a chip, including its
// devices that are no longer published.
func Of(rules []*resourceapi.DeviceTaintRule, node, chip string, devices []*cluster.Device) []*resourceapi.DeviceTaintRule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule *resourceapi.DeviceTaintRule) bool {
		s, key := rule.Spec.DeviceSelector, rule.Spec.Taint.Key
		onNode := s != nil && s.Pool != nil && *s.Pool == node && rule.Labels[v1alpha1.LabelChip] == chip
		return !onNode && !slices.ContainsFunc(devices, func(d *cluster.Device) bool { return Rule(key, d).Name == rule.Name })
	})
}

// Create stores those of the rules that do not exist.
func Create(ctx context.Context, client kubernetes.Interface, rules []*resourceapi.DeviceTaintRule) error {
	for _, rule := range rules {
		_, err := client.ResourceV1().DeviceTaintRules().Create(ctx, rule, metav1.CreateOptions{})
		if apierrors.IsNotFound(err) {
			return errors.New("the cluster has no DeviceTaintRules in resource.k8s.io/v1; they come with Kubernetes 1.37")
		} else if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("taint %s: %w", *rule.Spec.DeviceSelector.Device, err)
		}
	}
	return nil
}

// Delete removes as many of the rules as it can.
func Delete(ctx context.Context, client kubernetes.Interface, rules []*resourceapi.DeviceTaintRule) (first error) {
	for _, rule := range rules {
		if err := client.ResourceV1().DeviceTaintRules().Delete(ctx, rule.Name, metav1.DeleteOptions{}); first == nil && !apierrors.IsNotFound(err) {
			first = err
		}
	}
	return first
}
