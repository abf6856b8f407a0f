package claims

import (
	"cmp"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// need is one device of a claim's allocation.
type need struct {
	card     device.Card
	offer    device.AllocatableDevice
	requests []string
	admin    bool
	tuning   device.ClaimConfig
	// named is set if the claim outlives its pods.
	named bool
	// aliases, if any, are the CDI names of the device that this one replaces.
	aliases []string
}

// plan returns this driver's part of the allocation. The kubelet helper checks
// only that there is one.
func (m *Manager) plan(claim *resourceapi.ResourceClaim) ([]need, error) {
	if claim.Status.Allocation == nil {
		return nil, fmt.Errorf("claim %s/%s is not allocated", claim.Namespace, claim.Name)
	}
	var needs []need
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver != m.options.Vendor.Driver {
			continue
		}
		card, dev, ok := m.options.Catalog.Find(result.Device)
		if !ok || result.Pool != m.options.NodeName {
			return nil, fmt.Errorf("device %s of pool %s: node %s does not have it (`kerf inspect` lists what it has); delete the pod so that it is allocated anew",
				result.Device, result.Pool, m.options.NodeName)
		}
		// Admin access lets a device serve a second request.
		i := slices.IndexFunc(needs, func(n need) bool { return n.offer.DeviceName == dev.DeviceName })
		if i < 0 {
			i, needs = len(needs), append(needs, need{card: card, offer: dev, admin: true, named: isNamed(claim)})
		}
		needs[i].requests = append(needs[i].requests, result.Request)
		needs[i].admin = needs[i].admin && ptr.Deref(result.AdminAccess, false)
	}
	if err := checkAlone(needs); err != nil {
		return nil, err
	}
	return needs, m.readConfig(claim.Status.Allocation.Devices.Config, needs)
}

// isNamed reports whether pods use a claim by name, rather than one pod owning it.
func isNamed(claim *resourceapi.ResourceClaim) bool {
	owner := metav1.GetControllerOf(claim)
	return owner == nil || owner.Kind != "Pod"
}

// baseRequests returns the requests as the kubelet knows them, without subrequests.
func (n need) baseRequests() []string {
	names := make([]string, len(n.requests))
	for i, request := range n.requests {
		names[i] = resourceclaim.BaseRequestRef(request)
	}
	slices.Sort(names)
	return names
}

// checkAlone refuses a request that no container could use.
func checkAlone(needs []need) error {
	for i, n := range needs {
		for j, other := range needs {
			shared := slices.IndexFunc(n.requests, func(request string) bool { return slices.Contains(other.requests, request) })
			if n.offer.ExclusiveReason != "" && i != j && shared >= 0 {
				return fmt.Errorf("device %s: request %q also has %s, but %s; make a request for each container, or ask for a larger device",
					n.offer.DeviceName, n.requests[shared], other.offer.DeviceName, n.offer.ExclusiveReason)
			}
		}
	}
	return nil
}

// readConfig refuses parameters rather than run a pod without what they ask.
func (m *Manager) readConfig(all []resourceapi.DeviceAllocationConfiguration, needs []need) error {
	var configs []resourceapi.DeviceAllocationConfiguration
	// A claim's own outweigh those of its classes.
	for _, fromClaim := range []bool{false, true} {
		for _, config := range all {
			if config.Opaque != nil && config.Opaque.Driver == m.options.Vendor.Driver && (config.Source == resourceapi.AllocationConfigSourceClaim) == fromClaim {
				configs = append(configs, config)
			}
		}
	}
	if len(configs) == 0 {
		return nil
	}
	if m.options.Vendor.ParseClaimConfig == nil {
		return fmt.Errorf("%s takes no opaque parameters; remove them from the claim or its class", m.options.Vendor.Driver)
	}
	for i, n := range needs {
		for _, request := range n.requests {
			claimConfig, err := m.options.Vendor.ParseClaimConfig(configs, request, n.offer.PartitionSpec)
			if err != nil {
				return fmt.Errorf("opaque parameters of the claim or its class: %w", err)
			}
			if !n.admin {
				needs[i].tuning = cmp.Or(claimConfig, needs[i].tuning)
			}
		}
	}
	return nil
}

// describes reports whether a record is for this need.
func (n need) describes(record journal.Record) bool {
	return record.Partition.DeviceName == n.offer.DeviceName && record.Partition.Card.ID == n.card.ID && record.Admin == n.admin
}

func (n need) newRecord(claim journal.Claim) journal.Record {
	record := journal.Record{
		Claim:     claim,
		Phase:     journal.Preparing,
		Partition: device.Partition{PartitionSpec: n.offer.PartitionSpec, Card: n.card.Address, Config: n.tuning},
		Admin:     n.admin,
	}
	if !n.admin {
		record.ConsumesCounters = n.offer.ConsumesCounters
	}
	return record
}
