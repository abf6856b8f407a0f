package defrag

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// checkReplaceable fails unless the pod's controller would make another pod like it, and that pod would be admitted.
func (r *run) checkReplaceable(ctx context.Context, pod *cluster.Pod) error {
	siblings, err := r.listSiblings(ctx, pod)
	if err != nil {
		return err
	}
	if refusal := r.forecastReplacement(ctx, pod, siblings).refusal; refusal != "" {
		return fmt.Errorf("no replacement would come for %s: %s", pod, refusal)
	}
	if err := checkQuotas(ctx, r.client, pod); err != nil {
		return err
	}
	return checkTemplates(ctx, r.client, pod)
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
		if err == nil && !equality.Semantic.DeepEqual(template.Spec.Spec, pod.Claims[i].Spec) {
			err = fmt.Errorf("the template %s has changed", template.Name)
		}
		if err != nil {
			return fmt.Errorf("the replacement of %s might not start: %w; restore the template, or annotate the pod with %s",
				pod, err, v1alpha1.AnnotationDoNotMove)
		}
	}
	return nil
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

func (r *run) forecastReplacement(ctx context.Context, pod *cluster.Pod, siblings []*corev1.Pod) forecast {
	owner := metav1.GetControllerOf(pod)
	result, err := r.forecastFromController(ctx, pod.Namespace, owner, siblings)
	if apierrors.IsNotFound(err) || errors.Is(err, errControllerGone) {
		result.refusal = "has been deleted"
	}
	if result.refusal != "" {
		result.refusal = fmt.Sprintf("%s %s %s", owner.Kind, owner.Name, result.refusal)
	}
	return result
}

func (r *run) forecastFromController(
	ctx context.Context, namespace string, owner *metav1.OwnerReference, siblings []*corev1.Pod,
) (forecast, error) {
	stillOwns := func(object metav1.Object, err error) error {
		if err == nil && (object.GetUID() != owner.UID || object.GetDeletionTimestamp() != nil) {
			return errControllerGone
		}
		return err
	}
	switch owner.APIVersion + "/" + owner.Kind {
	case "batch/v1/Job":
		job, err := r.client.BatchV1().Jobs(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err := stillOwns(job, err); err != nil {
			return forecast{}, err
		}
		return jobForecast(job, siblings), nil
	case "apps/v1/ReplicaSet":
		set, err := r.client.AppsV1().ReplicaSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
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
