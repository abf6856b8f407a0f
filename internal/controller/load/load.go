// Package load keeps a NamespaceLoad in each namespace that holds devices, so that a tenant can see how busy its own
// devices are without a right to ask the nodes, which would tell of other tenants too.
//
// No pod waits for this package. While the controller is down, the objects only grow stale, and say so.
package load

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/load"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// nodeTimeout bounds the wait for one pod. A node answers from memory.
const nodeTimeout = 3 * time.Second

// Options say how often, and from where, load is collected.
type Options struct {
	Interval        time.Duration
	DriverNamespace string
}

// AddFlags adds a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.DurationVar(&o.Interval, "load-interval", 0, "how often to collect the nodes' load into NamespaceLoads (default: never)")
	flags.StringVar(&o.DriverNamespace, "driver-namespace", "kerf", "namespace of the node driver's pods")
}

// Setup adds the job to a manager, unless the interval is 0.
func Setup(manager ctrl.Manager, viewer model.Viewer, options Options) error {
	if options.Interval == 0 {
		return nil
	}
	if options.Interval < time.Second {
		return fmt.Errorf("--load-interval is %s; give at least 1s, or 0 to collect no load", options.Interval)
	}
	// An open connection to each of a thousand nodes would cost more memory than the figures.
	nodes := load.NodeReader{Transport: &http.Transport{DisableKeepAlives: true}, URL: podURL, Timeout: nodeTimeout}
	return manager.Add(&collector{
		Options: options, viewer: viewer, client: manager.GetClient(), readNodes: nodes.Read, clock: clock.RealClock{},
	})
}

// podURL refuses loopback and link-local addresses, as the API server's proxy does, since a node reports its pods' addresses.
func podURL(pod load.DriverPod) (*url.URL, error) {
	if address, err := netip.ParseAddr(pod.IP); err != nil || !address.IsGlobalUnicast() {
		return nil, fmt.Errorf("pod %s has no usable address: %q", pod.Name, pod.IP)
	}
	return &url.URL{Scheme: "http", Host: net.JoinHostPort(pod.IP, load.Port), Path: v1alpha1.NodeLoadPath}, nil
}

type collector struct {
	Options
	viewer model.Viewer
	// client reads from the cache.
	client    client.Client
	readNodes func(context.Context, map[string][]load.DriverPod) load.Readings
	clock     clock.PassiveClock
	// lastTried is when each namespace last had its turn to be written. Losing it changes only the order.
	lastTried map[string]time.Time
	// silent are the nodes that did not answer in the last round, and have been logged.
	silent []string
}

// Start implements manager.Runnable. Only the leader runs it.
func (c *collector) Start(ctx context.Context) error {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithName("load"))
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := c.round(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not bring all NamespaceLoads up to date")
		}
	}, c.Interval)
	return nil
}

// round asks the nodes that have claims, and writes those objects that are due and within the round's budget.
func (c *collector) round(ctx context.Context) error {
	var stored []*v1alpha1.NamespaceLoad
	if err := model.List(ctx, c.client, &v1alpha1.NamespaceLoadList{}, &stored); err != nil {
		return err
	}
	var holdings []load.Holding
	var pods map[string][]load.DriverPod
	err := c.viewer.WithView(ctx, func(view *model.View) {
		// A namespace that is being deleted takes no new object.
		holdings = slices.DeleteFunc(load.Holdings(view.Cluster, view.Drivers), func(h load.Holding) bool {
			namespace := view.Namespace(h.Namespace)
			return namespace != nil && namespace.DeletionTimestamp != nil
		})
		pods = load.DriverPods(view.Cluster, []string{c.DriverNamespace}, load.NodesOf(holdings))
	})
	if err != nil {
		return err
	}
	readings := c.readNodes(ctx, pods)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	now := c.clock.Now()
	readings.Fill(holdings, now)
	c.logSilentNodes(ctx, holdings, readings)

	var failures error
	for _, w := range c.takeTurns(dueWrites(stored, summarize(holdings, now, c.Interval)), now) {
		if err := c.apply(ctx, w); err != nil {
			failures = errors.Join(failures, fmt.Errorf("namespace %s: %w", w.namespace(), err))
		}
	}
	return failures
}

// logSilentNodes logs once for each set of nodes that do not answer.
func (c *collector) logSilentNodes(ctx context.Context, holdings []load.Holding, readings load.Readings) {
	var silent []string
	for _, problem := range load.HoldingProblems(holdings, readings) {
		if problem.Reason == v1alpha1.LoadNoAnswer {
			silent = problem.Nodes
		}
	}
	if len(silent) > 0 && !slices.Equal(silent, c.silent) {
		klog.FromContext(ctx).Info("Some nodes do not tell their load; if that lasts, let the controller reach this port of Kerf's pods",
			"port", load.Port, "nodes", len(silent), "first", silent[0], "err", readings[silent[0]].Err)
	}
	c.silent = silent
}

func (c *collector) apply(ctx context.Context, w write) error {
	switch {
	case w.stored == nil:
		return client.IgnoreAlreadyExists(c.client.Create(ctx, w.wanted))
	case w.wanted == nil:
		return client.IgnoreNotFound(c.client.Delete(ctx, w.stored.DeepCopy()))
	}
	w.wanted.ObjectMeta = *w.stored.ObjectMeta.DeepCopy()
	return client.IgnoreNotFound(c.client.Update(ctx, w.wanted))
}
