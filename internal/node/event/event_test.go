package event

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// eventSink keeps the messages of the events that reach the API server.
type eventSink struct{ messages sync.Map }

func (s *eventSink) Create(event *corev1.Event) (*corev1.Event, error) {
	s.messages.Store(event.Message, true)
	return event, nil
}
func (s *eventSink) Update(event *corev1.Event) (*corev1.Event, error) { return s.Create(event) }
func (s *eventSink) Patch(event *corev1.Event, _ []byte) (*corev1.Event, error) {
	return s.Create(event)
}

func TestNoEventHidesAnother(t *testing.T) {
	var sink eventSink
	broadcaster := NewBroadcaster(t.Context())
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(&sink)
	events := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{})
	const count = 100
	for i := range count {
		events.Event(NodeReference("node"), corev1.EventTypeWarning, "ChipUnhealthy", fmt.Sprint("gpu-", i))
	}
	for i := range count {
		require.Eventually(t, func() bool {
			_, sent := sink.messages.Load(fmt.Sprint("gpu-", i))
			return sent
		}, 10*time.Second, time.Millisecond, "event %d", i)
	}
}
