package nodetest

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/klog/v2"
)

// Context returns the context in which to run the ResourceSlice controller inside synctest.
//
// That controller syncs again when its mutation cache expires, and repeats the sync
// until the time is past that moment. A synctest clock stops at the moment itself, so
// the controller would spin forever. The only hook in such a sync is that it derives a
// logger. So this context's logger lets time pass when that happens over and over.
func Context(t *testing.T) context.Context {
	sink := spinBreaker{LogSink: klog.Background().GetSink(), derived: new(atomic.Int64)}
	return klog.NewContext(t.Context(), klog.Background().WithSink(sink))
}

type spinBreaker struct {
	klog.LogSink
	derived *atomic.Int64
}

func (s spinBreaker) WithValues(keysAndValues ...any) klog.LogSink {
	// Far more syncs than a test causes without spinning.
	const spinning = 200
	isSync := len(keysAndValues) > 0 && keysAndValues[0] == "poolName"
	if isSync && s.derived.Add(1)%spinning == 0 {
		time.Sleep(time.Nanosecond)
	}
	return spinBreaker{LogSink: s.LogSink.WithValues(keysAndValues...), derived: s.derived}
}
