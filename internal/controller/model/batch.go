package model

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// Batch returns the event handler of a job that works on the whole cluster at once. Every event asks
// for the same request after a delay, so that a burst of events causes few passes.
func Batch(request ctrl.Request, delay func() time.Duration) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { q.AddAfter(request, delay()) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q queue) { q.AddAfter(request, delay()) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { q.AddAfter(request, delay()) },
	}
}

// Pace makes a job wait longer after a long pass, so that in a large cluster the job does not keep a core busy.
type Pace struct {
	// lastPass is in nanoseconds.
	lastPass atomic.Int64
}

// Record notes how long a pass has calculated.
func (p *Pace) Record(pass time.Duration) { p.lastPass.Store(int64(pass)) }

// Delay returns a multiple of the last pass, within two bounds.
func (p *Pace) Delay(factor int64, least, most time.Duration) time.Duration {
	return max(least, min(time.Duration(factor*p.lastPass.Load()), most))
}
