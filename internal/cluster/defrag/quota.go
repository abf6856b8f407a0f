package defrag

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	podresource "k8s.io/component-helpers/resource"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// checkQuotas fails if the pod counts towards a quota that is overdrawn, as after it
// was lowered. Such a quota lets the pod run on, but refuses its replacement.
func checkQuotas(ctx context.Context, client kubernetes.Interface, pod *cluster.Pod) error {
	quotas, err := client.CoreV1().ResourceQuotas(pod.Namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("list the quotas of %s: %w", pod, err)
	}
	for _, quota := range quotas.Items {
		// A quota with scopes may not cover the pod.
		if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
			continue
		}
		for name, hard := range quota.Status.Hard {
			if used := quota.Status.Used[name]; used.Cmp(hard) > 0 && countsTowards(pod, name) {
				return IrreplaceableError{fmt.Errorf("no replacement would come for %s: ResourceQuota %s allows %s of %s, and %s are used",
					pod, quota.Name, &hard, name, &used)}
			}
		}
	}
	return nil
}

// countsTowards reports whether the pod itself uses some of what a quota limits under that name.
func countsTowards(pod *cluster.Pod, name corev1.ResourceName) bool {
	if name == corev1.ResourcePods || name == "count/pods" {
		return true
	}
	amounts := podresource.PodRequests(pod.Pod, podresource.PodResourcesOptions{})
	resource, isLimit := strings.CutPrefix(string(name), "limits.")
	if isLimit {
		amounts = podresource.PodLimits(pod.Pod, podresource.PodResourcesOptions{})
	}
	amount := amounts[corev1.ResourceName(strings.TrimPrefix(resource, "requests."))]
	return !amount.IsZero()
}
