package daemon

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// nodeLabels returns the node's labels, or false while they are not known.
type nodeLabels func() (map[string]string, bool)

// watchNodeLabels watches this one node until ctx ends. The watch begins when the
// labels are first asked for, so a node whose settings use no labels needs none.
func watchNodeLabels(ctx context.Context, client kubernetes.Interface, nodeName string) nodeLabels {
	store := sync.OnceValue(func() cache.Store {
		thisNode := fields.OneTermEqualSelector(metav1.ObjectNameField, nodeName)
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "nodes", "", thisNode),
			ObjectType:    &corev1.Node{},
			Handler:       cache.ResourceEventHandlerFuncs{},
		})
		go informer.RunWithContext(ctx)
		return store
	})
	return func() (map[string]string, bool) {
		node, found, _ := store().GetByKey(nodeName) // a plain store never fails
		if !found {
			return nil, false
		}
		return node.(*corev1.Node).Labels, true
	}
}
