package room

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// invariant is a promise of the controller. The checks in this file judge by the API server's objects,
// and by their own picture of an A30. They use none of the planner's code.
type invariant string

const (
	evictionsAreJustified invariant = "a pod is evicted only for a pod of higher priority, or as a movable pod"
	victimsAreTold        invariant = "an evicted pod gets an event"
	budgetsHold           invariant = "no eviction goes against a budget"
	roomGoesToItsPod      invariant = "the room goes to the pod for which it was made"
	evictionsPayOff       invariant = "a plan that evicts places its pod and the replacements, unless it is disturbed"
	noTaintIsLeft         invariant = "no taint is left"
	evictionsEnd          invariant = "evictions end"
	nobodyStarves         invariant = "each pod that can have room has it"
)

func (w *world) violate(broken invariant, format string, args ...any) {
	if w.violations[broken] == "" {
		w.violations[broken] = fmt.Sprintf("at second %d: %s", w.clock.Now().Unix()-1e9, fmt.Sprintf(format, args...))
	}
}

// span is some memory slices of one GPU.
type span struct {
	node       string
	gpu        int
	start, end int
}

// spanOf reads a name like gpu-0 or gpu-0-2g-2.
func spanOf(node, device string) span {
	s, size := span{node: node}, 4
	_, _ = fmt.Sscanf(device, "gpu-%d-%dg-%d", &s.gpu, &size, &s.start) // a whole GPU leaves the size and the start as they are
	s.end = s.start + size
	return s
}

func (s span) overlaps(other span) bool {
	return s.node == other.node && s.gpu == other.gpu && s.start < other.end && other.start < s.end
}

func priorityOf(pod *corev1.Pod) int32 { return ptr.Deref(pod.Spec.Priority, 0) }

func isOurs(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName == "" && len(pod.Spec.SchedulingGates) == 0
}

func mayPreempt(pod, victim *corev1.Pod) bool {
	return isOurs(pod) && isOurs(victim) && pod.Spec.PreemptionPolicy == nil && priorityOf(pod) > priorityOf(victim)
}

func mayMove(pod, victim *corev1.Pod) bool {
	return isOurs(pod) && isOurs(victim) && priorityOf(pod) >= priorityOf(victim) && ownerKind(victim) != "" &&
		victim.Labels[v1alpha1.LabelMovable] == "true" && victim.Labels[v1alpha1.AnnotationDoNotMove] == ""
}

// evictingPlans returns the plans that claim to be evicting a pod.
func (w *world) evictingPlans(victim *corev1.Pod) []*v1alpha1.Plan {
	return slices.DeleteFunc(w.plans(), func(plan *v1alpha1.Plan) bool {
		listed := slices.ContainsFunc(plan.Spec.Evictions, func(e v1alpha1.Eviction) bool { return e.Pod.UID == victim.UID })
		return !listed || plan.Status.Phase != v1alpha1.PlanEvicting
	})
}

func (w *world) checkEviction(victim *corev1.Pod) {
	for _, plan := range w.evictingPlans(victim) {
		w.victims[plan.Name] = append(w.victims[plan.Name], victim)
	}
	if !slices.ContainsFunc(w.evictingPlans(victim), func(plan *v1alpha1.Plan) bool {
		pod := w.pod(plan.Spec.Pod.Name)
		hasPlace := slices.ContainsFunc(plan.Spec.Evictions, func(e v1alpha1.Eviction) bool {
			return e.Pod.UID == victim.UID && e.Destination != nil
		})
		return pod != nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil &&
			(mayPreempt(pod, victim) || hasPlace && mayMove(pod, victim))
	}) {
		w.violate(evictionsAreJustified, "pod %s was evicted", victim.Name)
	}
}

// checkRefusal is for an eviction that a budget has stopped. That is the controller's fault if it has only just checked the plan.
func (w *world) checkRefusal(victim *corev1.Pod) {
	for _, plan := range w.evictingPlans(victim) {
		if plan.Status.Since.Time.Equal(w.clock.Now()) {
			w.violate(budgetsHold, "plan %s tried to evict pod %s", plan.Name, victim.Name)
		}
	}
}

func (w *world) checkBinding(pod *corev1.Pod, node, device string) {
	for _, plan := range w.plans() {
		room, waiting := plan.Spec.Room, w.pod(plan.Spec.Pod.Name)
		if !plan.Status.EvictionsBegan || plan.Finished() || waiting == nil || waiting.Spec.NodeName != "" || waiting.UID == pod.UID {
			continue
		}
		// Several plans can have room on one shared device. If one pod takes another's, evictionsPayOff shows it.
		hasOwnShare := room.Devices[0].Share != nil && slices.ContainsFunc(w.plans(), func(own *v1alpha1.Plan) bool {
			return admitted(own, pod)
		})
		if !hasOwnShare && spanOf(node, device).overlaps(spanOf(room.Node, room.Devices[0].Device)) &&
			priorityOf(pod) <= priorityOf(waiting) && !toleratesAll(pod) {
			w.violate(roomGoesToItsPod, "pod %s took %s on %s from plan %s", pod.Name, device, node, plan.Name)
		}
	}
}

func toleratesAll(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists})
}

// excuse records a disturbance of some of the live plans.
func (w *world) excuse(disturbed func(*v1alpha1.Plan) bool) {
	for _, plan := range w.plans() {
		if !plan.Finished() && disturbed(plan) {
			w.excused.Insert(plan.Name)
		}
	}
}

// noteChange excuses the plans for a pod that a user changes or deletes, and those that evict pods of its workload.
func (w *world) noteChange(pod *corev1.Pod) {
	w.excuse(func(plan *v1alpha1.Plan) bool {
		return plan.Spec.Pod.UID == pod.UID || slices.ContainsFunc(plan.Spec.Evictions, func(e v1alpha1.Eviction) bool {
			return e.Pod.UID == pod.UID || e.Controller != "" && e.Controller == controllerOf(pod)
		})
	})
}

// noteBinding excuses the plans that a binding hits in one of the ways that docs/priorities.md lists as limits.
func (w *world) noteBinding(pod *corev1.Pod, node *corev1.Node, device string) {
	w.excuse(func(plan *v1alpha1.Plan) bool {
		if plan.Spec.Pod.UID == pod.UID && plan.Status.Phase == v1alpha1.PlanEvicting {
			return true
		}
		places := slices.DeleteFunc(placesOf(plan), func(place v1alpha1.Place) bool { return place.Node != node.Name })
		if len(places) == 0 {
			return false
		}
		planned := slices.ContainsFunc(places, func(place v1alpha1.Place) bool { return place.Devices[0].Device == device })
		if plan.Spec.Pod.UID == pod.UID {
			planned = plan.Spec.Room.Node == node.Name && plan.Spec.Room.Devices[0].Device == device
		}
		slipsIn := toleratesAll(pod) && plan.Spec.Pod.UID != pod.UID && len(node.Spec.Taints) > 0
		strays := !w.hasRules && admitted(plan, pod) && !planned
		takesCPU := w.hasRules && len(node.Spec.Taints) == 0 && cpuOf(pod) > 0 && w.freeCPU(node)-cpuOf(pod) < maxCPUs*int64(len(places))
		return slipsIn || strays || takesCPU
	})
}

// maxCPUs is the most that a pod of the soak asks for.
const maxCPUs = 3

// checkOutcome judges a plan that has evicted by what has become of the pods, whatever its phase says.
func (w *world) checkOutcome(plan *v1alpha1.Plan) {
	if !w.expectsSuccess || !plan.Finished() || len(w.victims[plan.Name]) == 0 || w.excused.Has(plan.Name) {
		return
	}
	if slices.ContainsFunc(w.plans(), func(other *v1alpha1.Plan) bool {
		return other.Name == plan.Status.DisplacedBy && other.Spec.Priority > plan.Spec.Priority
	}) {
		return
	}
	placed, podPlaced := map[types.UID]int{}, false
	for _, pod := range w.bound {
		if pod.UID == plan.Spec.Pod.UID {
			podPlaced = true
		} else if !pod.Status.StartTime.Before(&plan.CreationTimestamp) {
			placed[controllerOf(pod)]++
		}
	}
	if !podPlaced {
		w.violate(evictionsPayOff, "plan %s has not placed its pod: %s", plan.Name, plan.Status.Message)
	}
	for _, move := range movesOf(plan) {
		if !slices.ContainsFunc(w.victims[plan.Name], func(victim *corev1.Pod) bool { return victim.UID == move.Pod.UID }) {
			continue
		}
		if placed[move.Controller]--; placed[move.Controller] < 0 {
			w.violate(evictionsPayOff, "plan %s has left pod %s without a replacement: %s", plan.Name, move.Pod.Name, plan.Status.Message)
		}
	}
}

func (w *world) checkNoTaints() {
	if rules, nodes := all[*resourceapi.DeviceTaintRule](w.api), w.closedNodes(); len(rules)+len(nodes) > 0 {
		w.violate(noTaintIsLeft, "%d rules are left, and the taints of the nodes %v", len(rules), nodes)
	}
}

// checkEvents leaves out the evictions of which the controller never learnt, since their pods may have gone before it looked again.
func (w *world) checkEvents() {
	explains := func(event string) bool {
		return strings.HasPrefix(event, "Preempted") || strings.HasPrefix(event, "Moved")
	}
	for _, name := range w.evicted {
		if !w.unconfirmed.Has(name) && !slices.ContainsFunc(w.events[name], explains) {
			w.violate(victimsAreTold, "pod %s has the events %q", name, w.events[name])
		}
	}
}

// checkNobodyStarves tries each position for each waiting pod. It knows the plans that evict only the pods
// in that position, and move at most one of them.
func (w *world) checkNobodyStarves() {
	for _, pod := range all[*corev1.Pod](w.api) {
		if pod.Spec.NodeName != "" || !isOurs(pod) {
			continue
		}
		for _, room := range w.positionsFor(pod) {
			if w.canClear(pod, room) {
				w.violate(nobodyStarves, "pod %s could have %+v", pod.Name, room)
			}
		}
	}
}

func (w *world) positionsFor(pod *corev1.Pod) (positions []span) {
	class := w.claimOf(pod).Spec.Devices.Requests[0].Exactly.DeviceClassName
	size := map[string]int{clustertest.Small: 1, clustertest.MIG: 2, clustertest.GPU: 4}[class]
	for _, slice := range all[*resourceapi.ResourceSlice](w.api) {
		for gpu := range slice.Spec.SharedCounters {
			for start := 0; start < 4; start += size {
				positions = append(positions, span{slice.Spec.Pool.Name, gpu, start, start + size})
			}
		}
	}
	return positions
}

func (w *world) podsIn(position span) []*corev1.Pod {
	return slices.DeleteFunc(all[*corev1.Pod](w.api), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != position.node || !spanOf(pod.Spec.NodeName, w.deviceOf(pod.Name)).overlaps(position)
	})
}

// lossesFor counts the plans for a pod that began to evict pods of a victim's workload.
func (w *world) lossesFor(pod, victim *corev1.Pod) (count int) {
	ofWorkload := func(e v1alpha1.Eviction) bool { return e.Controller != "" && e.Controller == controllerOf(victim) }
	for _, plan := range w.plans() {
		if plan.Spec.Pod.UID == pod.UID && plan.Status.EvictionsBegan && slices.ContainsFunc(plan.Spec.Evictions, ofWorkload) {
			count++
		}
	}
	return count
}

func (w *world) canClear(pod *corev1.Pod, room span) bool {
	cpus := map[string]int64{}
	for _, node := range all[*corev1.Node](w.api) {
		cpus[node.Name] = w.freeCPU(node)
	}
	cpus[room.node] -= cpuOf(pod)
	disruptions := map[string]int32{}
	var moved []*corev1.Pod
	for _, victim := range w.podsIn(room) {
		cpus[room.node] += cpuOf(victim)
		if budget := w.budgetOf(victim); budget != nil {
			if disruptions[budget.Name]++; disruptions[budget.Name] > budget.Status.DisruptionsAllowed {
				return false
			}
		}
		if w.lossesFor(pod, victim) >= maxPlansInVain {
			return false
		}
		if !mayPreempt(pod, victim) {
			moved = append(moved, victim)
		}
	}
	if cpus[room.node] < 0 || len(moved) == 0 {
		return cpus[room.node] >= 0
	}
	simple := len(moved) == 1 && len(w.podsIn(room)) <= SearchLimits.Evictions
	return simple && mayMove(pod, moved[0]) && slices.ContainsFunc(w.positionsFor(moved[0]), func(to span) bool {
		return !to.overlaps(room) && len(w.podsIn(to)) == 0 && cpus[to.node] >= cpuOf(moved[0])
	})
}
