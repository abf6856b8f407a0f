package quota

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/quota"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// namespace is a namespace as the caches have it. Its API objects are the caches' own, and must not be changed.
type namespace struct {
	name string
	// quotas are those that have a budget.
	quotas  []*corev1.ResourceQuota
	budgets []quota.Budget
	// ledger is nil if the namespace has none yet.
	ledger *v1alpha1.QuotaLedger

	// drivers are those whose devices the budgets limit.
	drivers  []string
	holdings []quota.Charge
	// allocations are those that the holdings were measured from, by the UID of the claim.
	allocations map[types.UID][]resourceapi.DeviceRequestAllocationResult
	waiting     []waitingPod
	// sizes is set if pods wait.
	sizes *v1alpha1.DeviceSizes
}

// waitingPod is a pod that needs the budget in order to be scheduled, or that has the gate.
type waitingPod struct {
	*corev1.Pod
	charges []quota.Charge
}

// grants returns the grants in the namespace's ledger.
func (n *namespace) grants() map[types.UID]v1alpha1.QuotaGrant {
	if n.ledger == nil {
		return nil
	}
	return n.ledger.Spec.Grants
}

// survey measures the namespaces that have a budget, a ledger or a gated pod. If there are none, it leaves the model alone.
func (e *enforcer) survey(ctx context.Context, objects cached) ([]*namespace, error) {
	byName := map[string]*namespace{}
	named := func(name string) *namespace {
		if byName[name] == nil {
			byName[name] = &namespace{name: name}
		}
		return byName[name]
	}
	for _, object := range objects.quotas {
		if len(quota.Budgets([]*corev1.ResourceQuota{object}, e.keys)) > 0 {
			n := named(object.Namespace)
			n.quotas = append(n.quotas, object)
		}
	}
	for _, ledger := range objects.ledgers {
		if ledger.Name == v1alpha1.QuotaLedgerName {
			named(ledger.Namespace).ledger = ledger
		}
	}
	for name := range objects.gatedNamespaces {
		named(name)
	}
	if len(byName) == 0 {
		return nil, nil
	}
	err := e.viewer.WithView(ctx, func(view *model.View) {
		meter := quota.NewMeter(view.Cluster, view.Drivers)
		meter.Earlier, e.sizes = e.sizes, meter.Measured
		for _, n := range byName {
			n.budgets = quota.Budgets(n.quotas, e.keys)
			n.measureHoldings(meter, view.Drivers)
		}
		for _, pod := range view.Pods(func(pod *cluster.Pod) bool { return pod.WaitsForNode() && byName[pod.Namespace] != nil }) {
			byName[pod.Namespace].measurePod(ctx, meter, pod)
		}
	})
	return slices.Collect(maps.Values(byName)), err
}

func (n *namespace) measureHoldings(meter *quota.Meter, served []string) {
	for _, driver := range served {
		if slices.ContainsFunc(n.budgets, func(budget quota.Budget) bool { return budget.Resource.LimitsDriver(driver) }) {
			n.drivers = append(n.drivers, driver)
		}
	}
	n.holdings = meter.Holdings(n.name)
	n.allocations = map[types.UID][]resourceapi.DeviceRequestAllocationResult{}
	for _, claim := range meter.Claims(n.name) {
		n.allocations[claim.UID] = claim.Results()
	}
}

func (n *namespace) measurePod(ctx context.Context, meter *quota.Meter, pod *cluster.Pod) {
	var charges []quota.Charge
	if len(n.budgets) > 0 {
		// A pod that a queue such as Kueue still holds takes nothing.
		otherGates := slices.ContainsFunc(pod.Spec.SchedulingGates, func(g corev1.PodSchedulingGate) bool { return g.Name != v1alpha1.GateQuota })
		if otherGates || lacksClaims(pod) {
			return
		}
		charges = slices.DeleteFunc(meter.Charges(ctx, pod), func(charge quota.Charge) bool { return charge.Amounts == quota.Amounts{} })
	}
	if len(charges) > 0 {
		n.sizes = meter.Sizes()
	}
	if len(pod.Spec.ResourceClaims) > 0 || len(pod.ExtendedResources()) > 0 || quota.Gated(pod.Pod) {
		n.waiting = append(n.waiting, waitingPod{pod.Pod, charges})
	}
}

// lacksClaims reports whether one of the pod's claims has yet to be created, so that the pod's size is unknown.
func lacksClaims(pod *cluster.Pod) bool {
	for i := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod.Pod, &pod.Spec.ResourceClaims[i])
		if err != nil || name != nil && !slices.ContainsFunc(pod.Claims, func(claim *cluster.Claim) bool { return claim.Name == *name }) {
			return true
		}
	}
	return false
}
