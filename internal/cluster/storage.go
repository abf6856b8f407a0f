package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// storage is the objects that say where a pod's volumes can be used.
type storage struct {
	volumeClaims map[types.NamespacedName]*corev1.PersistentVolumeClaim
	volumes      map[string]*corev1.PersistentVolume
	nodeDrivers  map[string][]storagev1.CSINodeDriver
	classes      []*storagev1.StorageClass
	drivers      []*storagev1.CSIDriver
}

func indexStorage(s *snapshot.Snapshot) storage {
	index := storage{
		volumeClaims: map[types.NamespacedName]*corev1.PersistentVolumeClaim{},
		volumes:      map[string]*corev1.PersistentVolume{},
		nodeDrivers:  map[string][]storagev1.CSINodeDriver{},
		classes:      s.StorageClasses,
		drivers:      s.CSIDrivers,
	}
	for _, claim := range s.VolumeClaims {
		index.volumeClaims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	}
	for _, volume := range s.Volumes {
		index.volumes[volume.Name] = volume
	}
	for _, node := range s.CSINodes {
		index.nodeDrivers[node.Name] = node.Spec.Drivers
	}
	return index
}

// VolumeClaim returns a PersistentVolumeClaim, or nil.
func (c *Cluster) VolumeClaim(namespace, name string) *corev1.PersistentVolumeClaim {
	return c.storage.volumeClaims[types.NamespacedName{Namespace: namespace, Name: name}]
}

// Volume returns a PersistentVolume, or nil.
func (c *Cluster) Volume(name string) *corev1.PersistentVolume { return c.storage.volumes[name] }

// StorageClass returns a StorageClass, or nil.
func (c *Cluster) StorageClass(name string) *storagev1.StorageClass {
	if i := slices.IndexFunc(c.storage.classes, func(class *storagev1.StorageClass) bool { return class.Name == name }); i >= 0 {
		return c.storage.classes[i]
	}
	return nil
}

// CSIDriver returns a CSIDriver, or nil.
func (c *Cluster) CSIDriver(name string) *storagev1.CSIDriver {
	if i := slices.IndexFunc(c.storage.drivers, func(driver *storagev1.CSIDriver) bool { return driver.Name == name }); i >= 0 {
		return c.storage.drivers[i]
	}
	return nil
}

// RunsCSIDriver reports whether a CSI driver has registered on a node.
func (c *Cluster) RunsCSIDriver(node, driver string) bool {
	return slices.ContainsFunc(c.storage.nodeDrivers[node], func(d storagev1.CSINodeDriver) bool { return d.Name == driver })
}

// AttachLimit returns how many volumes of a CSI driver a node can have, if the driver has set a limit.
func (c *Cluster) AttachLimit(node, driver string) (limit int, limited bool) {
	for _, d := range c.storage.nodeDrivers[node] {
		if d.Name == driver && d.Allocatable != nil && d.Allocatable.Count != nil {
			return int(*d.Allocatable.Count), true
		}
	}
	return 0, false
}
