package rig

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"tags.cncf.io/container-device-interface/pkg/cdi"
)

// Claim returns a claim that is allocated these devices, each for a request of
// its own.
func (r *Rig) Claim(name string, devices ...string) *resourceapi.ResourceClaim {
	allocation := &resourceapi.AllocationResult{}
	for i, device := range devices {
		allocation.Devices.Results = append(allocation.Devices.Results, resourceapi.DeviceRequestAllocationResult{
			Request: fmt.Sprintf("r%d", i), Driver: r.Vendor.Driver, Pool: NodeName, Device: device,
		})
	}
	return &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: uuid.NewUUID()},
		Status:     resourceapi.ResourceClaimStatus{Allocation: allocation},
	}
}

// Prepare prepares a claim and returns its CDI ids.
func (r *Rig) Prepare(claim *resourceapi.ResourceClaim) (ids []string) {
	r.t.Helper()
	devices, err := r.Claims.Prepare(r.Ctx, claim)
	require.NoError(r.t, err)
	for _, device := range devices {
		ids = append(ids, device.CDIDeviceIDs...)
	}
	return ids
}

// Unprepare releases a claim.
func (r *Rig) Unprepare(claim *resourceapi.ResourceClaim) {
	r.t.Helper()
	require.NoError(r.t, r.Claims.Unprepare(r.Ctx, claim.UID))
}

// Container returns what a runtime would make of CDI ids now.
func (r *Rig) Container(ids ...string) (*specs.Spec, error) {
	cache, err := cdi.NewCache(cdi.WithSpecDirs(r.CDIDir), cdi.WithAutoRefresh(false))
	if err != nil {
		return nil, err
	}
	container := &specs.Spec{Process: &specs.Process{}, Linux: &specs.Linux{}}
	_, err = cache.InjectDevices(container, ids...)
	return container, err
}

// Nodes returns the sorted paths of the device nodes that CDI ids give.
func (r *Rig) Nodes(ids ...string) (paths []string) {
	r.t.Helper()
	container, err := r.Container(ids...)
	require.NoError(r.t, err)
	for _, node := range container.Linux.Devices {
		paths = append(paths, node.Path)
	}
	slices.Sort(paths)
	return paths
}
