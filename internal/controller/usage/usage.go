// Package usage accounts the time for which namespaces hold Kerf's devices, and keeps the totals in the cluster.
//
// A claim is charged while it is allocated, since no one else can have its devices meanwhile. Only the moments until the
// node has prepared the devices are free.
//
//  1. A watch of the claims tells when each allocation begins and ends (follow.go, ledger.go).
//  2. The claim's devices and labels are looked up when it begins (charge.go).
//  3. The day's totals and a checkpoint are stored in one object, by one conditional write (store.go, checkpoint.go).
//  4. After a restart or any error, the job starts from that object, and works out what it has missed (resume.go).
//  5. Each namespace gets a copy of its own totals (reports.go), and old totals are deleted (prune.go).
package usage

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// mostLabels bounds Options.Labels, since each label multiplies the rows of a day.
const mostLabels = 8

// Options are the job's flags.
type Options struct {
	Enabled bool
	// Labels are the keys of the labels by which usage can be grouped.
	Labels []string
}

// AddFlags adds a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.Enabled, "usage", true, "account the time for which namespaces hold devices, and keep daily totals")
	flags.StringSliceVar(&o.Labels, "usage-labels", []string{"team", "project", "cost-center", "app", "app.kubernetes.io/name"},
		"keys of the labels, of a namespace or else the pod, that are recorded with usage")
}

func (o *Options) validate() error {
	if len(o.Labels) > mostLabels {
		return fmt.Errorf("--usage-labels has %d keys; give at most %d", len(o.Labels), mostLabels)
	}
	for _, key := range o.Labels {
		if problems := validation.IsQualifiedName(key); len(problems) > 0 {
			return fmt.Errorf("--usage-labels has %q, which is no label's key: %s", key, strings.Join(problems, "; "))
		}
	}
	return nil
}

// Setup adds the job to a manager, unless the options switch it off.
func Setup(ctx context.Context, manager ctrl.Manager, drivers []string, options Options) error {
	if !options.Enabled {
		return nil
	}
	if err := options.validate(); err != nil {
		return err
	}
	if err := manager.GetFieldIndexer().IndexField(ctx, &resourceapi.ResourceSlice{}, poolIndex, poolOfSlice); err != nil {
		return err
	}
	pods, err := manager.GetCache().GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return err
	}
	// This client has no cache, which would hold 400 days of totals.
	api, err := client.NewWithWatch(manager.GetConfig(),
		client.Options{Scheme: manager.GetScheme(), Mapper: manager.GetRESTMapper(), HTTPClient: manager.GetHTTPClient()})
	if err != nil {
		return err
	}
	accountedUntil.WithLabelValues().Set(0)
	copies := newCopier(api, manager.GetCache())
	j := &job{
		api:      api,
		cache:    manager.GetCache(),
		history:  watchHistory{api: api, pods: pods.(toolscache.SharedInformer)},
		charges:  &charger{cache: manager.GetCache(), drivers: drivers, labelKeys: options.Labels},
		onStored: copies.offer,
	}
	return manager.Add(ctrlmanager.RunnableFunc(func(ctx context.Context) error {
		ctx = ctrl.LoggerInto(ctx, manager.GetLogger().WithName("usage"))
		go copies.run(ctx)
		// Each try lists all claims, so a lasting error must not repeat it often. The API server keeps about 75 seconds of events.
		delay := wait.Backoff{Duration: storeInterval, Factor: 2, Steps: 3}.DelayWithReset(clock.RealClock{}, time.Hour)
		_ = delay.Until(ctx, true, true, func(ctx context.Context) (done bool, _ error) { // this ends only with the context
			if err := j.follow(ctx); err != nil && ctx.Err() == nil {
				ctrl.LoggerFrom(ctx).Error(err, "Accounting will resume from the stored totals")
			}
			return false, nil
		})
		return nil
	}))
}

// job has what outlasts an error. All that the job has learned is in a ledger, which does not.
type job struct {
	api     client.WithWatch
	cache   client.Reader
	history history
	charges *charger
	// onStored is told each version of the current day that has been stored. It must not change the day.
	onStored func(*v1alpha1.UsageDay)
}

// now returns the wall clock's time, to the precision that is stored.
func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
