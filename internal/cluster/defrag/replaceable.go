package defrag

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// IrreplaceableError says why a pod would get no working replacement.
type IrreplaceableError struct{ error }

// CheckReplaceable fails unless the pod's controller would make another pod like it, and that pod would be admitted.
// Any error but an IrreplaceableError means that the check could not be made.
func CheckReplaceable(ctx context.Context, client kubernetes.Interface, pod *cluster.Pod) error {
	siblings, err := listSiblings(ctx, client, pod)
	if err != nil {
		return err
	}
	if refusal := forecastReplacement(ctx, client, pod, siblings).refusal; refusal != "" {
		return IrreplaceableError{fmt.Errorf("no replacement would come for %s: %s", pod, refusal)}
	}
	if err := checkQuotas(ctx, client, pod); err != nil {
		return err
	}
	return checkTemplates(ctx, client, pod)
}

// checkTemplates fails unless the pod's claim templates still exist and still ask for what the pod's claims ask for.
func checkTemplates(ctx context.Context, client kubernetes.Interface, pod *cluster.Pod) error {
	templates := client.ResourceV1().ResourceClaimTemplates(pod.Namespace)
	for _, reference := range pod.Spec.ResourceClaims {
		name, _, _ := resourceclaim.Name(pod.Pod, &reference) // a running pod has its claims
		i := slices.IndexFunc(pod.Claims, func(c *cluster.Claim) bool { return name != nil && c.Name == *name })
		if reference.ResourceClaimTemplateName == nil || i < 0 {
			continue
		}
		template, err := templates.Get(ctx, *reference.ResourceClaimTemplateName, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("read a claim template of %s: %w", pod, err)
		}
		if err == nil && !yields(template, pod.Claims[i].Spec) {
			err = fmt.Errorf("the template %s has changed", template.Name)
		}
		if err != nil {
			return IrreplaceableError{fmt.Errorf(
				"the replacement of %s might not start: %w; restore the template, or annotate the pod with %s",
				pod, err, v1alpha1.AnnotationDoNotMove)}
		}
	}
	return nil
}

// yields reports whether a template would make a claim like an earlier one.
func yields(template *resourceapi.ResourceClaimTemplate, claim resourceapi.ResourceClaimSpec) bool {
	// Kerf's admission policy adds topology constraints to a claim that has none.
	if len(template.Spec.Spec.Devices.Constraints) == 0 {
		claim.Devices.Constraints = nil
	}
	return equality.Semantic.DeepEqual(template.Spec.Spec, claim)
}

// forecast is what the state of a pod's controller says about the pod's replacement. The zero value means that nothing
// speaks against a replacement. It is also the forecast for a controller of an unknown kind, or one that cannot be read.
type forecast struct {
	// refusal says why no replacement will come.
	refusal string
	// backingOff says that a replacement may take minutes to come.
	backingOff bool
}

var errControllerGone = errors.New("the controller is being deleted, or another has taken its name")

func forecastReplacement(ctx context.Context, client kubernetes.Interface, pod *cluster.Pod, siblings []*corev1.Pod) forecast {
	owner := metav1.GetControllerOf(pod)
	result, err := forecastFromController(ctx, client, pod.Namespace, owner, siblings)
	if apierrors.IsNotFound(err) || errors.Is(err, errControllerGone) {
		result.refusal = "has been deleted"
	}
	if result.refusal != "" {
		result.refusal = fmt.Sprintf("%s %s %s", owner.Kind, owner.Name, result.refusal)
	}
	return result
}

func forecastFromController(
	ctx context.Context, client kubernetes.Interface, namespace string, owner *metav1.OwnerReference, siblings []*corev1.Pod,
) (forecast, error) {
	stillOwns := func(object metav1.Object, err error) error {
		if err == nil && (object.GetUID() != owner.UID || object.GetDeletionTimestamp() != nil) {
			return errControllerGone
		}
		return err
	}
	switch owner.APIVersion + "/" + owner.Kind {
	case "batch/v1/Job":
		job, err := client.BatchV1().Jobs(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err := stillOwns(job, err); err != nil {
			return forecast{}, err
		}
		return jobForecast(job, siblings), nil
	case "apps/v1/ReplicaSet":
		set, err := client.AppsV1().ReplicaSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err := stillOwns(set, err); err != nil {
			return forecast{}, err
		}
		return replicaSetForecast(set, siblings), nil
	}
	return forecast{}, nil
}

func countActive(pods []*corev1.Pod) (count int32) {
	for _, pod := range pods {
		if active(pod) {
			count++
		}
	}
	return count
}

func jobForecast(job *batchv1.Job, siblings []*corev1.Pod) forecast {
	switch cluster.JobOutcome(job).Type {
	case batchv1.JobComplete:
		return forecast{refusal: "is complete"}
	case batchv1.JobFailed:
		return forecast{refusal: "has failed"}
	}
	if ptr.Deref(job.Spec.Suspend, false) {
		return forecast{refusal: "is suspended"}
	}
	// Without a number of completions, a Job starts no pod after its first success.
	completions, succeeded := job.Spec.Completions, job.Status.Succeeded
	if completions == nil && succeeded > 0 || completions != nil && succeeded+countActive(siblings) >= *completions {
		return forecast{refusal: "needs no further pod"}
	}
	return forecast{backingOff: job.Status.Failed > 0}
}

func replicaSetForecast(set *appsv1.ReplicaSet, siblings []*corev1.Pod) forecast {
	if countActive(siblings) >= ptr.Deref(set.Spec.Replicas, 1) {
		return forecast{refusal: "has been scaled down"}
	}
	return forecast{}
}
