package templates

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/util/conversion"
)

// inventoryLifetime keeps a burst of pods from having every slice read for each of them.
const inventoryLifetime = 2 * time.Second

// Shares is the Source for the pods that were written for HAMi and its like. It is not safe for concurrent use.
type Shares struct {
	// Slices reads the cluster's ResourceSlices.
	Slices client.Reader

	inventory conversion.Inventory
	takenAt   time.Time
}

// Knows implements Source.
func (*Shares) Knows(name string) bool {
	_, valid := conversion.ParseTemplateName(name)
	return valid
}

// Spec implements Source.
func (s *Shares) Spec(ctx context.Context, name string, pods []corev1.Pod) (spec resourceapi.ResourceClaimSpec, err error) {
	request, _ := conversion.ParseTemplateName(name)
	choice, err := choiceWithHash(request.ChoiceHash, pods)
	if err != nil {
		return spec, err
	}
	if request.NeedsInventory() && time.Since(s.takenAt) > inventoryLifetime {
		var slices resourceapi.ResourceSliceList
		if err := s.Slices.List(ctx, &slices, client.UnsafeDisableDeepCopy); err != nil {
			return spec, fmt.Errorf("list the ResourceSlices: %w", err)
		}
		s.inventory, s.takenAt = conversion.TakeInventory(slices.Items), time.Now()
	}
	template, err := request.Template(choice, s.inventory)
	if err != nil {
		return spec, err
	}
	return template.Spec.Spec, nil
}

// choiceWithHash finds a choice of GPUs in the annotations of pods. An annotation that has been edited has another hash.
func choiceWithHash(hash string, pods []corev1.Pod) (found conversion.Choice, err error) {
	if hash == "" {
		return nil, nil
	}
	for _, pod := range pods {
		choice, err := conversion.ParseChoice(pod.Annotations[v1alpha1.AnnotationGPUChoice])
		switch {
		case err != nil || choice.Hash() != hash:
		case found != nil && found.String() != choice.String():
			return nil, fmt.Errorf("two pods choose different GPUs, and both choices have the hash %s; "+
				"reorder or repeat an entry in the annotation of one", hash)
		default:
			found = choice
		}
	}
	if found == nil {
		return nil, fmt.Errorf("the annotation %s has been changed; create the pod again", v1alpha1.AnnotationGPUChoice)
	}
	return found, nil
}
