package fit

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// volumeClaimNames returns the names of a pod's PersistentVolumeClaims, with those of its ephemeral volumes.
func volumeClaimNames(pod *cluster.Pod) (names []string) {
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.PersistentVolumeClaim != nil:
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			names = append(names, ephemeral.VolumeClaimName(pod.Pod, &v))
		}
	}
	return names
}

// boundVolume returns the volume to which a PersistentVolumeClaim is bound, or nil.
func (k *Checker) boundVolume(namespace, name string) *corev1.PersistentVolume {
	claim := k.cluster.VolumeClaim(namespace, name)
	if claim == nil || claim.DeletionTimestamp != nil || claim.Status.Phase != corev1.ClaimBound {
		return nil
	}
	return k.cluster.Volume(claim.Spec.VolumeName)
}

func (k *Checker) checkVolumes(p Placement, change Change) *Conflict {
	isEphemeral := func(v corev1.Volume) bool { return v.Ephemeral != nil }
	if p.Pod.Spec.NodeName != "" && slices.ContainsFunc(p.Pod.Spec.Volumes, isEphemeral) {
		return &Conflict{Reason: "a replacement gets a new ephemeral volume, and where that can be made cannot be checked"}
	}
	for _, name := range volumeClaimNames(p.Pod) {
		pv := k.boundVolume(p.Pod.Namespace, name)
		if pv == nil {
			return &Conflict{Reason: fmt.Sprintf("PersistentVolumeClaim %s is not bound to a known volume, and cannot be checked", name)}
		}
		if volume.CheckNodeAffinity(pv, p.Node.Object.Labels) != nil || !inZoneOf(pv, p.Node.Object) {
			return &Conflict{Reason: fmt.Sprintf("it cannot reach the volume of PersistentVolumeClaim %s", name)}
		}
		if conflict := k.checkAccessMode(p, name, change); conflict != nil {
			return conflict
		}
		if conflict := k.checkAttachLimit(p, pv, change); conflict != nil {
			return conflict
		}
	}
	return nil
}

// inZoneOf checks the labels by which volumes named their zones before they had node affinity.
func inZoneOf(pv *corev1.PersistentVolume, node *corev1.Node) bool {
	for _, keys := range [][2]string{
		{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone}, {corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion},
	} {
		for _, key := range keys {
			allowed, limited := pv.Labels[key]
			own, labelled := node.Labels[key]
			if !labelled {
				own, labelled = node.Labels[keys[0]]
			}
			if limited && labelled && !slices.Contains(strings.Split(allowed, "__"), own) {
				return false
			}
		}
	}
	return true
}

// checkAccessMode finds another user that keeps the volume from the pod. The scheduler does not look at ReadWriteOnce,
// but the pod would not start while the volume is attached to another node.
func (k *Checker) checkAccessMode(p Placement, name string, change Change) *Conflict {
	modes := k.cluster.VolumeClaim(p.Pod.Namespace, name).Spec.AccessModes
	if slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany) {
		return nil
	}
	for _, other := range change.apply(k.withVolumes) {
		shares := other.Pod.Namespace == p.Pod.Namespace && slices.Contains(volumeClaimNames(other.Pod), name)
		if shares && (other.Node != p.Node || slices.Contains(modes, corev1.ReadWriteOncePod)) {
			return conflictWith(other, p.Node, fmt.Sprintf("another pod uses PersistentVolumeClaim %s", name))
		}
	}
	return nil
}

// checkAttachLimit checks how many volumes of one CSI driver the node can have.
func (k *Checker) checkAttachLimit(p Placement, pv *corev1.PersistentVolume, change Change) *Conflict {
	if pv.Spec.CSI == nil {
		return nil
	}
	driver := pv.Spec.CSI.Driver
	limit, limited := k.cluster.AttachLimit(p.Node.Name, driver)
	if !limited {
		return nil
	}
	attached, users := k.volumesOfDriver(p.Pod, driver), []*cluster.Pod(nil)
	for _, other := range k.neighbours(p, change) {
		if volumes := k.volumesOfDriver(other, driver); len(volumes) > 0 {
			attached, users = attached.Union(volumes), append(users, other)
		}
	}
	if len(attached) > limit {
		return &Conflict{Reason: fmt.Sprintf("it can attach only %d volumes of %s", limit, driver), Pods: users}
	}
	return nil
}

func (k *Checker) volumesOfDriver(pod *cluster.Pod, driver string) sets.Set[string] {
	names := sets.New[string]()
	for _, name := range volumeClaimNames(pod) {
		if claim := k.cluster.VolumeClaim(pod.Namespace, name); claim != nil {
			if pv := k.cluster.Volume(claim.Spec.VolumeName); pv != nil && pv.Spec.CSI != nil && pv.Spec.CSI.Driver == driver {
				names.Insert(pv.Name)
			}
		}
	}
	return names
}
