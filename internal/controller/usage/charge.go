package usage

import (
	"cmp"
	"context"
	"crypto/sha256"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// claimID is short, since the checkpoint has one for each allocated claim. It comes from the name, by which pods refer to claims.
type claimID [6]byte

func idOf(namespace, name string) claimID {
	sum := sha256.Sum256([]byte(namespace + "/" + name))
	return claimID(sum[:len(claimID{})])
}

// claimState is what accounting needs of one version of a claim.
type claimState struct {
	id        claimID
	namespace string
	created   time.Time
	// allocatedAt and preparedAt are in whole seconds. They are zero unless the scheduler and the node have stated them.
	allocatedAt, preparedAt time.Time
	// results are the allocated devices that are charged.
	results []resourceapi.DeviceRequestAllocationResult
	// pod is the first for which the claim is reserved, if any.
	pod resourceapi.ResourceClaimConsumerReference
}

func (c *claimState) allocated() bool { return len(c.results) > 0 }

// poolIndex finds the cached slices of a pool.
const poolIndex = "usage.pool"

func poolOfSlice(object client.Object) []string {
	spec := &object.(*resourceapi.ResourceSlice).Spec
	return []string{spec.Driver + "/" + spec.Pool.Name}
}

// charger works out what a claim is charged for, and to whom.
type charger struct {
	cache     client.Reader
	drivers   []string
	labelKeys []string
}

// stateOf leaves out other drivers' devices, and those for admin access, which stay free for others.
func (c *charger) stateOf(claim *resourceapi.ResourceClaim, deleted bool) *claimState {
	state := &claimState{id: idOf(claim.Namespace, claim.Name), namespace: claim.Namespace, created: claim.CreationTimestamp.Time}
	allocation := claim.Status.Allocation
	if deleted || allocation == nil {
		return state
	}
	if allocation.AllocationTimestamp != nil {
		state.allocatedAt = allocation.AllocationTimestamp.Time
	}
	for _, result := range allocation.Devices.Results {
		if slices.Contains(c.drivers, result.Driver) && !ptr.Deref(result.AdminAccess, false) {
			state.results = append(state.results, result)
		}
	}
	for _, status := range claim.Status.Devices {
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		if ready != nil && ready.Status == metav1.ConditionTrue && slices.Contains(c.drivers, status.Driver) {
			state.preparedAt = ready.LastTransitionTime.Time
			break
		}
	}
	if len(claim.Status.ReservedFor) > 0 {
		state.pod = claim.Status.ReservedFor[0]
	}
	return state
}

// lookup has what several claims' charges have in common. It is for one moment, since slices change.
type lookup struct {
	// deletedPods has the labels of pods that the cache no longer has.
	deletedPods map[types.UID]map[string]string
	// pool is the last that was needed, and hardware is the model of that pool alone.
	pool     string
	hardware *cluster.Cluster
}

// chargeOf returns the charge of an allocated claim. A device that no slice describes is usage.Unknown.
func (c *charger) chargeOf(ctx context.Context, claim *claimState, known *lookup) (*v1alpha1.UsageCharge, error) {
	charge := &v1alpha1.UsageCharge{Namespace: claim.namespace}
	if err := c.addOwner(ctx, charge, claim, known); err != nil {
		return nil, err
	}
	for _, result := range claim.results {
		if pool := result.Driver + "/" + result.Pool; pool != known.pool {
			var s snapshot.Snapshot
			if err := model.List(ctx, c.cache, &resourceapi.ResourceSliceList{}, &s.Slices, client.MatchingFields{poolIndex: pool}); err != nil {
				return nil, err
			}
			known.pool, known.hardware = pool, cluster.New(&s)
		}
		one := v1alpha1.ChargedDevices{Model: usage.Unknown, Size: usage.Unknown, Count: 1}
		if d := known.hardware.Device(result); d != nil {
			one = chargeFor(d.AllocatedBy(result))
		} else if memory, isShare := result.ConsumedCapacity[v1alpha1.CapacityMemory]; isShare {
			one.MemoryBytes = memory.Value()
		}
		charge.Devices = addDevices(charge.Devices, one)
	}
	return charge, nil
}

// addOwner sets the namespace's UID, and the recorded labels of the pod or else of the namespace.
func (c *charger) addOwner(ctx context.Context, charge *v1alpha1.UsageCharge, claim *claimState, known *lookup) error {
	var namespace corev1.Namespace
	if err := c.cache.Get(ctx, client.ObjectKey{Name: claim.namespace}, &namespace); client.IgnoreNotFound(err) != nil {
		return err
	}
	if namespace.CreationTimestamp.After(claim.created) {
		namespace = corev1.Namespace{} // the claim was in an earlier namespace of this name
	}
	charge.NamespaceUID = namespace.UID

	podLabels := known.deletedPods[claim.pod.UID]
	if claim.pod.Name != "" {
		var pod corev1.Pod
		if err := c.cache.Get(ctx, client.ObjectKey{Namespace: claim.namespace, Name: claim.pod.Name}, &pod); client.IgnoreNotFound(err) != nil {
			return err
		}
		if pod.UID == claim.pod.UID {
			podLabels = pod.Labels
		}
	}
	for _, key := range c.labelKeys {
		if value := cmp.Or(podLabels[key], namespace.Labels[key]); value != "" {
			if charge.Labels == nil {
				charge.Labels = map[string]string{}
			}
			charge.Labels[key] = value
		}
	}
	return nil
}

// chargeFor describes a device or a share, of a model in which no claim holds anything.
func chargeFor(d *cluster.Device) v1alpha1.ChargedDevices {
	published, size := d.Published(), d.Profile()
	var chips float64
	for _, chip := range d.Chips {
		chips += float64(chip.MemoryOf(published)) / float64(max(chip.FreeMemory(), 1))
	}
	if d.IsShare() {
		// Dividing by what the twin offers keeps the shares of an overcommitted chip from adding up to more than the chip.
		chips *= float64(d.Memory) / float64(max(published.Memory, 1))
		// A share's amount is no part of its size, since every MiB would then have rows and series of its own.
		if size = "share"; d.Profile() != cluster.Whole {
			size = d.Profile() + " share"
		}
	}
	return v1alpha1.ChargedDevices{
		Model: cmp.Or(d.Model(), usage.Unknown), Size: size, Count: 1, MicroChips: int64(math.Round(chips * 1e6)), MemoryBytes: d.Memory,
	}
}

func addDevices(all []v1alpha1.ChargedDevices, more v1alpha1.ChargedDevices) []v1alpha1.ChargedDevices {
	i := slices.IndexFunc(all, func(d v1alpha1.ChargedDevices) bool { return d.Model == more.Model && d.Size == more.Size })
	if i < 0 {
		return append(all, more)
	}
	all[i].Count += more.Count
	all[i].MicroChips += more.MicroChips
	all[i].MemoryBytes += more.MemoryBytes
	return all
}

func hasUnknownDevice(charge *v1alpha1.UsageCharge) bool {
	return slices.ContainsFunc(charge.Devices, func(d v1alpha1.ChargedDevices) bool { return d.Size == usage.Unknown })
}
