// Package event has what the node driver needs to record Kubernetes events.
package event

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// NewBroadcaster returns a broadcaster that holds back only repeats of the same
// event. By default all events of the Node would share a budget of 25, and similar
// events would be merged, so routine warnings could hide a fault.
func NewBroadcaster(ctx context.Context) record.EventBroadcaster {
	key := func(event *corev1.Event) string {
		group, message := record.EventAggregatorByReasonFunc(event)
		return group + message
	}
	return record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		SpamKeyFunc: key,
		KeyFunc:     func(event *corev1.Event) (group, local string) { return key(event), "" },
	}))
}

// NodeReference returns the subject of a Node's events. Its UID is the node's name,
// as in the kubelet's own events, so that `kubectl describe node` shows them.
func NodeReference(name string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(name)}
}

// ClaimReference returns the subject of a ResourceClaim's events.
func ClaimReference(claim journal.Claim) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceClaim",
		Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
	}
}
