package recommend

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"

	"github.com/kerf-dra/kerf/internal/cluster"
)

var notAllowedInName = regexp.MustCompile(`[^a-z0-9]+`)

func slug(text string) string {
	return strings.Trim(notAllowedInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
}

// names returns a short name for the template, after its profile and count, and the name that it gets by default.
// The two differ only where "whole" would not say which of the cluster's models the template is for.
func (ch *choice) names(c *cluster.Cluster) (short, byDefault string) {
	first := ch.devices[0]
	suffix := ""
	if ch.Count > 1 {
		suffix = fmt.Sprint("-x", ch.Count)
	}
	short = slug(first.Profile()) + suffix

	narrowed := ch.Model != "" || ch.Memory != "" || ch.Vendor != ""
	if first.Profile() != cluster.Whole || !narrowed {
		return short, short
	}
	otherModels := c.SampleDevices(func(d *cluster.Device) bool {
		return d.IsAccelerator() && d.Profile() == cluster.Whole && !ch.hasModel(d.Model())
	})
	if len(otherModels) == 0 {
		return short, short
	}
	qualifier := first.Model()
	if len(ch.devices) > 1 {
		qualifier = ch.Model + " " + ch.Vendor + " " + ch.Memory
	}
	// A model's name may start with its vendor's, which adds nothing.
	return short, cluster.Whole + "-" + strings.TrimPrefix(slug(qualifier), first.Vendor().Name+"-") + suffix
}

// AvoidNameConflict renames the template if a stored template has its name and another spec, since a stored spec cannot
// be changed. If a stored template has the same spec under the short or the default name, the template takes that name.
func (r *Recommendation) AvoidNameConflict(ctx context.Context, templates resourceclient.ResourceClaimTemplateInterface) error {
	defaultName := r.Template.Name
	// The API server sets this default when it stores a template.
	asStored := r.Template.Spec.Spec.DeepCopy()
	request := asStored.Devices.Requests[0]
	if request.Exactly != nil {
		request.Exactly.AllocationMode = resourceapi.DeviceAllocationModeExactCount
	}
	for i := range request.FirstAvailable {
		request.FirstAvailable[i].AllocationMode = resourceapi.DeviceAllocationModeExactCount
	}

	conflict := false
	for _, name := range slices.Compact([]string{r.shortName, defaultName}) {
		stored, err := templates.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			continue // A template that cannot be read counts as absent. `kubectl apply` reports any conflict later.
		}
		if equality.Semantic.DeepEqual(stored.Spec.Spec, *asStored) {
			r.Template.Name = name
			return nil
		}
		conflict = name == defaultName
	}
	if !conflict {
		return nil
	}
	spec, err := json.Marshal(r.Template.Spec.Spec)
	if err != nil {
		return err
	}
	hash := sha256.Sum256(spec)
	r.Template.Name = fmt.Sprintf("%s-%x", defaultName, hash[:3])
	r.Warnings = append(r.Warnings,
		fmt.Sprintf("The template %s exists and asks for something else, so this one is named %s.", defaultName, r.Template.Name))
	return nil
}
