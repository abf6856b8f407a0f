package usage

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// history is the API server's memory of recent events. Each replay reports whether that reached back far enough.
type history interface {
	replayClaims(ctx context.Context, after, upTo string, each func(claim *resourceapi.ResourceClaim, deleted bool)) (bool, error)
	replayPods(ctx context.Context, after string, each func(pod *corev1.Pod, deleted bool)) (bool, error)
	// podsVersion is the resourceVersion that the cache of pods has reached.
	podsVersion() string
}

// replaySeconds is the length of a watch that replays events. The API server sends a bookmark two seconds before the end.
const replaySeconds = 3

// watchHistory replays events by watching from an earlier resourceVersion.
type watchHistory struct {
	api  client.WithWatch
	pods toolscache.SharedInformer
}

func (h watchHistory) podsVersion() string { return h.pods.LastSyncResourceVersion() }

func (h watchHistory) replayClaims(ctx context.Context, after, upTo string, each func(*resourceapi.ResourceClaim, bool)) (bool, error) {
	return replay(ctx, h.api, &resourceapi.ResourceClaimList{}, after, upTo, each)
}

func (h watchHistory) replayPods(ctx context.Context, after string, each func(*corev1.Pod, bool)) (bool, error) {
	// The cache may lag, so only the API server can tell the present version.
	var present corev1.PodList
	if err := h.api.List(ctx, &present, client.Limit(1)); err != nil {
		return false, err
	}
	return replay(ctx, h.api, &corev1.PodList{}, after, present.ResourceVersion, each)
}

// replay passes on the events between two resourceVersions. No event need have the later version, so a whole watch
// without progress ends the replay too.
func replay[T client.Object](ctx context.Context, api client.WithWatch, kind client.ObjectList, after, upTo string,
	each func(object T, deleted bool),
) (complete bool, err error) {
	// Versions go back when etcd is restored from a backup.
	if order, err := resourceversion.CompareResourceVersion(after, upTo); err != nil || order > 0 {
		return false, nil
	}
	for previous := ""; after != upTo && after != previous; {
		previous = after
		options := metav1.ListOptions{ResourceVersion: after, TimeoutSeconds: new(int64(replaySeconds))}
		err := watchOnce(ctx, api, kind, options, func(event watch.EventType, object client.Object) bool {
			if order, _ := resourceversion.CompareResourceVersion(object.GetResourceVersion(), upTo); order > 0 {
				after = upTo
				return false
			}
			if event != watch.Bookmark {
				each(object.(T), event == watch.Deleted)
			}
			after = object.GetResourceVersion()
			return after != upTo
		})
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}
