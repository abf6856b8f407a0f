// Package room makes room for pods that wait for devices, by moving movable pods or by preempting pods of lower priority.
//
// The scheduler gives a free device to whichever pod it tries next. So a plan first taints the devices around its room,
// and then evicts. Once the room is free, the plan gives the node a taint that only the waiting pod tolerates, and
// opens the room. All that a plan needs is in its Plan object, and each step can be repeated, so a controller that is
// killed is followed by one that goes on.
//
// planner.go makes the plans, and execute.go takes each through its phases. On the way a plan withholds devices
// (rules.go), is checked again (check.go), evicts (evict.go), closes nodes (nodes.go), and lets pods in (admit.go).
// sweep.go removes the taints that no plan wants any more. shares.go has what differs where a place is a share.
package room

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/quota"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	// wakeDelay is the time from a change to the pass that it causes.
	wakeDelay = 200 * time.Millisecond
	// pollInterval spaces the passes while a plan is live, or while searches are due.
	pollInterval = 500 * time.Millisecond
	// idleInterval spaces the passes while no pod waits.
	idleInterval = 5 * time.Minute
)

// Options say which evictions are allowed.
type Options struct {
	Preemption, Moves bool
	MinRunTime        time.Duration
	MovesPerHour      uint
	DryRun            bool
	// QuotaKeys are the keys of a ResourceQuota that cap devices. They have no flag of their own.
	QuotaKeys quota.Keys
	// OverQuota, if set, reports whether a quota keeps a pod from its devices. No room is made for such a pod.
	OverQuota func(pod types.UID) bool
}

// AddFlags adds a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.Preemption, "preemption", true, "evict pods of lower priority for a pod that waits for devices")
	flags.BoolVar(&o.Moves, "moves", true, "move pods that are labelled "+v1alpha1.LabelMovable+"=true for a pod that waits for devices")
	flags.DurationVar(&o.MinRunTime, "min-run-time", 0, "make no room by evicting a pod that has run for less than this")
	flags.UintVar(&o.MovesPerHour, "moves-per-hour", 30, "the most pods that are moved in any hour")
	flags.BoolVar(&o.DryRun, "room-dry-run", false, "report preemptions and moves as Plans and events, and evict nobody")
}

func (o *Options) evicts() bool { return (o.Preemption || o.Moves) && !o.DryRun }

// reconciler looks after all plans in one pass, so that each new plan knows of all earlier ones.
type reconciler struct {
	Options
	// client reads from the cache, and fresh reads from the API server.
	client        client.Client
	fresh         client.Reader
	viewer        model.Viewer
	recorder      events.EventRecorder
	clock         clock.PassiveClock
	hasTaintRules bool
	// checkReplaceable is defrag.CheckReplaceable.
	checkReplaceable func(context.Context, *cluster.Pod) error
	// failingSince has, by name, the plans whose last step has failed. Losing it costs only time.
	failingSince map[string]time.Time
	// nextSearch is when to search again for each pod for which no plan was found. Losing it costs only time.
	nextSearch map[types.UID]time.Time
}

// Setup adds the job to a manager. With preemption and moves switched off, the job only clears away earlier plans.
func Setup(manager ctrl.Manager, clusterModel *model.Model, options Options) error {
	clientset, err := kubernetes.NewForConfigAndClient(manager.GetConfig(), manager.GetHTTPClient())
	if err != nil {
		return err
	}
	r := &reconciler{
		Options: options, client: manager.GetClient(), fresh: manager.GetAPIReader(), viewer: clusterModel,
		recorder: manager.GetEventRecorder("kerf-controller"), clock: clock.RealClock{},
		hasTaintRules: clusterModel.HasTaintRules(), nextSearch: map[types.UID]time.Time{}, failingSince: map[string]time.Time{},
		checkReplaceable: func(ctx context.Context, pod *cluster.Pod) error { return defrag.CheckReplaceable(ctx, clientset, pod) },
	}
	wake := model.Batch(ctrl.Request{}, func() time.Duration { return wakeDelay })
	// One plan's errors must not hold up the other plans for long.
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 5*time.Second)
	builder := ctrl.NewControllerManagedBy(manager).Named("room").WithOptions(controller.Options{RateLimiter: retries}).
		WithEventFilter(predicate.NewPredicateFuncs(r.concerns)).
		Watches(&v1alpha1.Plan{}, wake).Watches(&corev1.Pod{}, wake).Watches(&corev1.Node{}, wake)
	if r.hasTaintRules {
		builder = builder.Watches(&resourceapi.DeviceTaintRule{}, wake)
	}
	return builder.Complete(r)
}

// concerns reports whether a change of the object calls for a pass.
func (r *reconciler) concerns(object client.Object) bool {
	switch o := object.(type) {
	case *corev1.Pod:
		return (r.Preemption || r.Moves) && unschedulable(o)
	case *corev1.Node:
		return reservedBy(o) != ""
	case *resourceapi.DeviceTaintRule:
		return o.Spec.Taint.Key == v1alpha1.TaintReserved
	}
	return true
}

// Reconcile takes each live plan a step further, removes what finished plans have left, and makes new plans.
func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	// The cache could lack the plan that the last pass made.
	var plans history
	if err := model.List(ctx, r.fresh, &v1alpha1.PlanList{}, (*[]*v1alpha1.Plan)(&plans)); err != nil {
		return ctrl.Result{}, fmt.Errorf("list the plans: %w; the chart installs their CRD and the right to read them", err)
	}
	slices.SortStableFunc(plans, func(a, b *v1alpha1.Plan) int {
		return cmp.Or(cmp.Compare(b.Spec.Priority, a.Spec.Priority), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	var errs []error
	for _, plan := range plans {
		if err := r.advance(ctx, plan, plans); err != nil {
			errs = append(errs, fmt.Errorf("plan %s: %w", plan.Name, err))
		}
	}
	errs = append(errs, r.sweep(ctx, plans), r.deleteOld(ctx, plans))
	next, err := r.makePlans(ctx, plans)
	if err := errors.Join(append(errs, err)...); err != nil {
		return ctrl.Result{}, err
	}
	if slices.ContainsFunc(plans, live) {
		next = pollInterval
	} else {
		clear(r.failingSince)
	}
	return ctrl.Result{RequeueAfter: next}, nil
}
