// Package healing looks after pods that do not start. It has the kubelet retry a failed Prepare soon (retry.go),
// replaces pods that are stuck on a broken device (replace.go), and tells waiting pods why they wait (report.go).
//
// Its state is only in memory. After a restart the timers start again, and each waiting pod gets its event once more.
package healing

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// Options say which of the package's tasks run.
type Options struct {
	RetryPrepare     bool
	ReplaceStuckPods bool
	// StuckAfter is how long a pod must be stuck on a broken device before it is replaced.
	StuckAfter     time.Duration
	ExplainWaiting bool
}

// AddFlags adds a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.RetryPrepare, "retry-prepare", true, "have the kubelet retry a failed Prepare every few seconds")
	flags.BoolVar(&o.ReplaceStuckPods, "replace-stuck-pods", true, "evict pods that cannot run on a broken device")
	flags.DurationVar(&o.StuckAfter, "stuck-after", 2*time.Minute, "how long a pod must be stuck on a broken device before it is evicted")
	flags.BoolVar(&o.ExplainWaiting, "explain-waiting", true, "give each pod that waits for devices an event with the cause")
}

var (
	retriesTotal = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "kerf_controller_prepare_retries_total", Help: "Times that the kubelet was prompted to try a pod again.",
	})
	replacementsTotal = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "kerf_controller_stuck_pods_evicted_total", Help: "Pods that were evicted because they could not run on a broken device.",
	})
)

// The pod cache's index by stage, and its values.
const (
	stageIndex   = "healing.stage"
	stageRefused = "refused"
	stageBound   = "bound"
	stageStuck   = "stuck"
)

// task is one of the package's tasks, which works in rounds.
type task interface {
	round(ctx context.Context, viewer model.Viewer) error
}

// Setup adds the tasks that are switched on to the manager. They run only in the leader.
func Setup(ctx context.Context, mgr manager.Manager, viewer model.Viewer, options Options) error {
	clientset, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, stageIndex, stageOf); err != nil {
		return err
	}
	recorder := mgr.GetEventRecorder("kerf-controller")
	for _, entry := range []struct {
		name    string
		enabled bool
		task    task
		period  time.Duration
		stage   string
	}{
		{"retry", options.RetryPrepare, &retrier{client: clientset}, retryPeriod, stageBound},
		{"replace", options.ReplaceStuckPods, newReplacer(clientset, recorder, options.StuckAfter), replacePeriod, stageStuck},
		{"report", options.ExplainWaiting, &reporter{recorder: recorder}, reportPeriod, stageRefused},
	} {
		if !entry.enabled {
			continue
		}
		viewer := stageViewer{Viewer: viewer, pods: mgr.GetCache(), stage: entry.stage}
		if err := mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			run(klog.NewContext(ctx, klog.FromContext(ctx).WithName(entry.name)), entry.task, viewer, entry.period)
			return nil
		})); err != nil {
			return err
		}
	}
	return nil
}

// run runs a task's rounds until ctx ends, with a pause of one period after each.
func run(ctx context.Context, t task, viewer model.Viewer, period time.Duration) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := t.round(ctx, viewer); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "A round of healing failed; the next one will try again")
		}
	}, period)
}

// stageViewer lends out an empty view while no pod is at its stage. A real view would have to be
// rebuilt for each round, which is a waste in a large cluster where every pod has started.
type stageViewer struct {
	model.Viewer
	pods  client.Reader
	stage string
}

func (s stageViewer) WithView(ctx context.Context, use func(*model.View)) error {
	var pods corev1.PodList
	if err := s.pods.List(ctx, &pods, client.MatchingFields{stageIndex: s.stage}, client.Limit(1)); err != nil {
		return err
	}
	if len(pods.Items) == 0 {
		use(&model.View{Cluster: &cluster.Cluster{}})
		return nil
	}
	return s.Viewer.WithView(ctx, use)
}

// stageOf returns the stages at which a pod that may want devices is held up, if any.
func stageOf(object client.Object) []string {
	pod := &cluster.Pod{Pod: object.(*corev1.Pod)}
	switch {
	case len(pod.Spec.ResourceClaims) == 0 && len(pod.ExtendedResources()) == 0:
		return nil
	case refusedByScheduler(pod):
		return []string{stageRefused}
	case lacksSandbox(pod):
		return []string{stageBound, stageStuck}
	case keepsFailing(pod):
		return []string{stageStuck}
	}
	return nil
}
