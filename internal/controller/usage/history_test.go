package usage

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestReplay(t *testing.T) {
	event := func(kind watch.EventType, version string) watch.Event {
		return watch.Event{Type: kind, Object: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}}
	}
	// Each watch gives these events after a version, and then ends.
	watches := map[string][]watch.Event{
		"1":  {{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}},
		"8":  {event(watch.Added, "9"), event(watch.Bookmark, "10")},
		"10": {event(watch.Deleted, "12"), event(watch.Added, "20")},
	}
	api := interceptor.NewClient(nil, interceptor.Funcs{
		Watch: func(_ context.Context, _ client.WithWatch, _ client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
			watcher := watch.NewRaceFreeFake()
			for _, event := range watches[options[0].(*client.ListOptions).Raw.ResourceVersion] {
				watcher.Action(event.Type, event.Object)
			}
			watcher.Stop()
			return watcher, nil
		},
	})
	for name, c := range map[string]struct {
		after, upTo string
		want        []string
		complete    bool
	}{
		"up to a version":     {"8", "15", []string{"9", "12"}, true},
		"until all is quiet":  {"10", "30", []string{"12", "20"}, true},
		"expired":             {"1", "30", nil, false},
		"etcd has gone back":  {"10", "9", nil, false},
		"no version is known": {"", "9", nil, false},
	} {
		var got []string
		complete, err := replay(t.Context(), api, &corev1.PodList{}, c.after, c.upTo, func(pod *corev1.Pod, _ bool) {
			got = append(got, pod.ResourceVersion)
		})
		require.NoError(t, err, name)
		require.Equal(t, c.want, got, name)
		require.Equal(t, c.complete, complete, name)
	}
}
