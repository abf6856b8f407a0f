package defrag

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// Job is devices that must be found on one node.
type Job struct {
	// Pod is nil for a profile or a bare claim.
	Pod    *cluster.Pod
	Claims []*resourceapi.ResourceClaim
	// Profile, if set, stands in for claims.
	Profile string

	needs cluster.Room
	// size is the memory that the job holds now.
	size  int64
	units map[*cluster.Node][][]unit
}

// unit is one device of a job.
type unit struct {
	candidates []*cluster.Device
	// follows says that the unit before is of the same request.
	follows     bool
	constraints []*resourceapi.DeviceConstraint
}

// maxVariants bounds the combinations of subrequests that are tried.
const maxVariants = 16

// variants returns each list of units that would satisfy the job on a node.
func (s *search) variants(ctx context.Context, job *Job, n *cluster.Node) [][]unit {
	if known, ok := job.units[n]; ok {
		return known
	}
	variants := [][]unit{nil}
	if job.Profile != "" {
		variants[0] = []unit{{candidates: open(n.Devices, nil, func(d *cluster.Device) bool { return len(d.Chips) > 0 && d.Profile() == job.Profile })}}
	}
	for _, claim := range job.Claims {
		for _, request := range claim.Spec.Devices.Requests {
			var longer [][]unit
			for _, option := range cluster.Options(request) {
				units := s.unitsOf(ctx, n, claim, request.Name, option)
				for _, variant := range variants {
					if len(units) > 0 && len(longer) < maxVariants {
						longer = append(longer, slices.Concat(variant, units))
					}
				}
			}
			variants = longer
		}
	}
	if n.Excludes(job.Pod) != "" || job.Pod != nil && job.Pod.Spec.NodeName != "" && job.Pod.Spec.NodeName != n.Name && tied(job.Pod) {
		variants = nil
	}
	if job.units == nil {
		job.units = map[*cluster.Node][][]unit{}
	}
	job.units[n] = variants
	return variants
}

type selection struct {
	node      *cluster.Node
	selectors string
}

func (s *search) unitsOf(ctx context.Context, n *cluster.Node, claim *resourceapi.ResourceClaim, request string, option cluster.Option) (units []unit) {
	key := selection{n, option.DeviceClassName}
	for _, selector := range option.Selectors {
		if selector.CEL != nil {
			key.selectors += fmt.Sprintf(" %q", selector.CEL.Expression)
		}
	}
	matching, known := s.matching[key]
	if !known {
		matching, _ = s.cluster.Matching(ctx, n, option) // a device that the selector fails on is no candidate
		s.matching[key] = matching
		s.steps -= celSteps * len(n.Devices)
	}
	u := unit{candidates: open(matching, option.Tolerations, func(*cluster.Device) bool { return true })}
	for i, constraint := range claim.Spec.Devices.Constraints {
		if len(constraint.Requests) == 0 || slices.Contains(constraint.Requests, request) || slices.Contains(constraint.Requests, request+"/"+option.Name) {
			u.constraints = append(u.constraints, &claim.Spec.Devices.Constraints[i])
		}
	}
	count := max(option.Count, 1)
	if option.AllocationMode == resourceapi.DeviceAllocationModeAll {
		count = int64(len(matching))
	}
	if count > int64(len(u.candidates)) {
		return nil
	}
	for i := range count {
		u.follows = i > 0
		units = append(units, u)
	}
	return units
}

func open(devices []*cluster.Device, tolerations []resourceapi.DeviceToleration, wanted func(*cluster.Device) bool) []*cluster.Device {
	return slices.DeleteFunc(slices.Clone(devices), func(d *cluster.Device) bool { return !wanted(d) || !d.Usable() || d.Barring(tolerations) != nil })
}

// allowed checks the last of the chosen devices against its constraints.
func allowed(units []unit, chosen []*cluster.Device, d *cluster.Device) bool {
	for _, constraint := range units[len(chosen)].constraints {
		attribute, same := constraint.DistinctAttribute, false
		if constraint.MatchAttribute != nil {
			attribute, same = constraint.MatchAttribute, true
		}
		if attribute == nil || d.Attribute(string(*attribute)) == "" {
			return false
		}
		for i, other := range chosen {
			if slices.Contains(units[i].constraints, constraint) && (other.Attribute(string(*attribute)) == d.Attribute(string(*attribute))) != same {
				return false
			}
		}
	}
	return true
}

// tied reports whether something that the search does not model may keep a
// pod's replacement off other nodes.
func tied(pod *cluster.Pod) bool {
	a := pod.Spec.Affinity
	return a != nil && (a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0) ||
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }) ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }) ||
		slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 })
		})
}

// pinned says why evicting a claim's pod would not move the claim, or returns "".
func pinned(claim *cluster.Claim) string {
	if len(claim.Pods) != 1 {
		return fmt.Sprintf("claim %s has %d pods", claim, len(claim.Pods))
	}
	pod := claim.Pods[0]
	value, marked := pod.Annotations[v1alpha1.AnnotationDoNotMove]
	switch owner := metav1.GetControllerOf(pod); {
	case marked && !strings.EqualFold(value, "false"):
		return fmt.Sprintf("pod %s has the annotation %s", pod, v1alpha1.AnnotationDoNotMove)
	case owner == nil:
		return fmt.Sprintf("pod %s has no controller to replace it", pod)
	case owner.Kind == "DaemonSet" || owner.Kind == "Node":
		return fmt.Sprintf("pod %s belongs to its node", pod)
	case pod.DeletionTimestamp != nil || pod.Ended():
		return fmt.Sprintf("pod %s is ending already", pod)
	}
	for _, c := range pod.Claims {
		if !metav1.IsControlledBy(c, pod) {
			return fmt.Sprintf("pod %s has the named claim %s, which could keep its device", pod, c.Name)
		}
		if toleratesDefrag(c) {
			return fmt.Sprintf("claim %s tolerates the taint that would keep it from coming back", c)
		}
	}
	return ""
}

func toleratesDefrag(claim *cluster.Claim) bool {
	taint := resourceapi.DeviceTaint{Key: v1alpha1.TaintDefrag, Effect: resourceapi.DeviceTaintEffectNoSchedule}
	for _, request := range claim.Spec.Devices.Requests {
		for _, option := range cluster.Options(request) {
			if slices.ContainsFunc(option.Tolerations, func(t resourceapi.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, taint) }) {
				return true
			}
		}
	}
	return false
}
