package cli

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/config"
	"github.com/kerf-dra/kerf/internal/node/event"
)

const labelPoll = 50 * time.Millisecond

// followConfig keeps the configuration up to date until ctx ends. It returns
// once there is one, or nil with the reason why there will be none.
func (r *runFlags) followConfig(ctx context.Context, labels func() (map[string]string, bool), events record.EventRecorder) (*config.Source, error) {
	source := &config.Source{Path: r.configPath, LastGood: filepath.Join(r.stateDir(), "config.json"), Labels: labels, Vendors: r.known}
	var reported string
	reload := func(ctx context.Context) error {
		err := source.Reload(ctx)
		if err == nil {
			reported = ""
		} else if err.Error() != reported && !source.Valid() && source.Current() != nil {
			reported = err.Error()
			klog.FromContext(ctx).Error(err, "Keeping the last good configuration")
			events.Eventf(event.NodeReference(r.name), corev1.EventTypeWarning, "InvalidConfig", "Kerf keeps its last good configuration: %v", err)
		}
		return err
	}
	err := wait.PollUntilContextCancel(ctx, labelPoll, true, func(ctx context.Context) (bool, error) {
		if err := reload(ctx); source.Current() == nil && !errors.Is(err, config.ErrNoLabels) {
			return false, err
		}
		return source.Current() != nil, nil
	})
	if ctx.Err() != nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) { _ = reload(ctx) }, r.interval) // reload has reported it
	return source, nil
}

// watchLabels watches this one node, from when its labels are first asked for.
func (r *runFlags) watchLabels(ctx context.Context, client kubernetes.Interface) func() (map[string]string, bool) {
	store := sync.OnceValue(func() cache.Store {
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "nodes", "", fields.OneTermEqualSelector(metav1.ObjectNameField, r.name)),
			ObjectType:    &corev1.Node{},
			Handler:       cache.ResourceEventHandlerFuncs{},
		})
		go informer.RunWithContext(ctx)
		return store
	})
	return func() (map[string]string, bool) {
		node, found, _ := store().GetByKey(r.name) // a plain store never fails
		if !found {
			return nil, false
		}
		return node.(*corev1.Node).Labels, true
	}
}
