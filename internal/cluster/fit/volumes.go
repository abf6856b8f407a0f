package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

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

func (k *Checker) checkVolumes(p Placement, change Change) *Conflict {
	isEphemeral := func(v corev1.Volume) bool { return v.Ephemeral != nil }
	if p.Pod.Spec.NodeName != "" && slices.ContainsFunc(p.Pod.Spec.Volumes, isEphemeral) {
		return &Conflict{Reason: "a replacement gets a new ephemeral volume, and where that can be made cannot be checked"}
	}
	for _, name := range volumeClaimNames(p.Pod) {
		claim := k.cluster.VolumeClaim(p.Pod.Namespace, name)
		if conflict := k.checkReach(p.Node, name, claim); conflict != nil {
			return conflict
		}
		if conflict := k.checkAccessMode(p, name, change); conflict != nil {
			return conflict
		}
		if conflict := k.checkAttachLimit(p, k.driverOf(claim), change); conflict != nil {
			return conflict
		}
	}
	return nil
}

// checkReach checks that a node can use a claim's volume, or can have one provisioned. claim is nil if it does not exist.
func (k *Checker) checkReach(n *cluster.Node, name string, claim *corev1.PersistentVolumeClaim) *Conflict {
	if claim == nil || claim.DeletionTimestamp != nil {
		return unknownVolume(name)
	}
	var reaches bool
	switch pv, class := k.cluster.Volume(claim.Spec.VolumeName), k.provisioningClass(claim); {
	case pv != nil && claim.Status.Phase == corev1.ClaimBound:
		reaches = volume.CheckNodeAffinity(pv, n.Object.Labels) == nil && inZoneOf(pv, n.Object)
	case class != nil:
		hasDriver := k.cluster.CSIDriver(class.Provisioner) == nil || k.cluster.RunsCSIDriver(n.Name, class.Provisioner)
		reaches = hasDriver && inTopologyOf(class, n.Object) && cmp.Or(claim.Annotations[volume.AnnSelectedNode], n.Name) == n.Name
	default:
		return unknownVolume(name)
	}
	if !reaches {
		return &Conflict{Reason: fmt.Sprintf("it cannot reach the volume of PersistentVolumeClaim %s", name)}
	}
	return nil
}

func unknownVolume(name string) *Conflict {
	return &Conflict{Reason: fmt.Sprintf("PersistentVolumeClaim %s is not bound to a known volume, and cannot be checked", name)}
}

// provisioningClass returns the class that will make a claim's volume once its pod has a node, or nil.
// It returns none whose driver tracks storage capacity, since the scheduler then also asks whether the node has enough.
func (k *Checker) provisioningClass(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	class := k.cluster.StorageClass(volume.GetPersistentVolumeClaimClass(claim))
	if claim.Spec.VolumeName != "" || claim.Spec.Selector != nil || class == nil || class.Provisioner == volume.NotSupportedProvisioner ||
		ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer {
		return nil
	}
	if driver := k.cluster.CSIDriver(class.Provisioner); driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false) {
		return nil
	}
	return class
}

func inTopologyOf(class *storagev1.StorageClass, node *corev1.Node) bool {
	unmet := func(requirement corev1.TopologySelectorLabelRequirement) bool {
		value, labelled := node.Labels[requirement.Key]
		return !labelled || !slices.Contains(requirement.Values, value)
	}
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, unmet)
	})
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
func (k *Checker) checkAttachLimit(p Placement, driver string, change Change) *Conflict {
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

// volumesOfDriver returns a pod's volumes of one CSI driver, by the namespaces and names of their claims.
func (k *Checker) volumesOfDriver(pod *cluster.Pod, driver string) sets.Set[string] {
	names := sets.New[string]()
	for _, name := range volumeClaimNames(pod) {
		if claim := k.cluster.VolumeClaim(pod.Namespace, name); claim != nil && k.driverOf(claim) == driver {
			names.Insert(pod.Namespace + "/" + name)
		}
	}
	return names
}

// driverOf returns the CSI driver of a claim's volume, or the provisioner that will make the volume, or "".
func (k *Checker) driverOf(claim *corev1.PersistentVolumeClaim) string {
	if pv := k.cluster.Volume(claim.Spec.VolumeName); pv != nil && pv.Spec.CSI != nil {
		return pv.Spec.CSI.Driver
	}
	if class := k.provisioningClass(claim); class != nil {
		return class.Provisioner
	}
	return ""
}
