package taint

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/event"
)

// faultReminder is how often the event of a lasting fault is sent again. Events
// expire, and one that is sent while the API server is away is lost.
const faultReminder = 10 * time.Minute

// Announcer logs each taint, and records an event on the Node, when the taint is
// set and when it is lifted.
type Announcer struct {
	Events   record.EventRecorder
	NodeName string

	// announced has the time of the last event, by the description of each current taint.
	announced map[string]time.Time
}

// Announce reports how the taints differ from those of the last call.
func (a *Announcer) Announce(ctx context.Context, taints []Taint) {
	current := map[string]time.Time{}
	for _, taint := range taints {
		if taint.Value == unchecked { // routine at every start
			continue
		}
		description := fmt.Sprintf("%s (%s=%s)", taint.Chips, taint.Key, taint.Value)
		last, known := a.announced[description]
		if !known || taint.isFault() && time.Since(last) >= faultReminder {
			last = time.Now()
			message := fmt.Sprintf("Tainted %d devices of %s: %s", len(taint.Devices), description, taint.Message)
			a.record(ctx, corev1.EventTypeWarning, taint.eventReason(), message)
		}
		current[description] = last
	}
	for description := range a.announced {
		if _, remains := current[description]; !remains {
			a.record(ctx, corev1.EventTypeNormal, "TaintLifted", "Lifted the taint of "+description)
		}
	}
	a.announced = current
}

func (a *Announcer) record(ctx context.Context, eventType, reason, message string) {
	klog.FromContext(ctx).Info(message)
	a.Events.Event(event.NodeReference(a.NodeName), eventType, reason, message)
}

// isFault reports whether the taint is for a fault of the hardware.
func (t Taint) isFault() bool {
	return t.Key == v1alpha1.TaintUnhealthy || t.Key == v1alpha1.TaintLinkDown || t.Value == carveFailed
}

func (t Taint) eventReason() string {
	switch t.Key {
	case v1alpha1.TaintUnhealthy:
		return "ChipUnhealthy"
	case v1alpha1.TaintLinkDown:
		return "LinkDown"
	}
	return "DevicesWithheld"
}
