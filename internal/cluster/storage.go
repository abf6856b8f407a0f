package cluster

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// storage is the objects that say where a pod's volumes can be used.
type storage struct {
	volumeClaims map[types.NamespacedName]*corev1.PersistentVolumeClaim
	volumes      map[string]*corev1.PersistentVolume
	csiDrivers   map[string][]storagev1.CSINodeDriver
}

func indexStorage(s *snapshot.Snapshot) storage {
	index := storage{
		volumeClaims: map[types.NamespacedName]*corev1.PersistentVolumeClaim{},
		volumes:      map[string]*corev1.PersistentVolume{},
		csiDrivers:   map[string][]storagev1.CSINodeDriver{},
	}
	for _, claim := range s.VolumeClaims {
		index.volumeClaims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	}
	for _, volume := range s.Volumes {
		index.volumes[volume.Name] = volume
	}
	for _, node := range s.CSINodes {
		index.csiDrivers[node.Name] = node.Spec.Drivers
	}
	return index
}

// VolumeClaim returns a PersistentVolumeClaim, or nil.
func (c *Cluster) VolumeClaim(namespace, name string) *corev1.PersistentVolumeClaim {
	return c.storage.volumeClaims[types.NamespacedName{Namespace: namespace, Name: name}]
}

// Volume returns a PersistentVolume, or nil.
func (c *Cluster) Volume(name string) *corev1.PersistentVolume { return c.storage.volumes[name] }

// AttachLimit returns how many volumes of a CSI driver a node can have, if the driver has set a limit.
func (c *Cluster) AttachLimit(node, driver string) (limit int, limited bool) {
	for _, d := range c.storage.csiDrivers[node] {
		if d.Name == driver && d.Allocatable != nil && d.Allocatable.Count != nil {
			return int(*d.Allocatable.Count), true
		}
	}
	return 0, false
}
