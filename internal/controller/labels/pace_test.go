package labels

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// slowViewer takes so long to build an empty view.
type slowViewer time.Duration

func (s slowViewer) WithView(_ context.Context, use func(*model.View)) error {
	time.Sleep(time.Duration(s))
	use(&model.View{Cluster: &cluster.Cluster{}})
	return nil
}

func TestDelayFollowsTheLastPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for pass, delay := range map[time.Duration]time.Duration{
			time.Millisecond: minDelay, 200 * time.Millisecond: time.Second, time.Minute: maxDelay,
		} {
			l := &labeller{viewer: slowViewer(pass)}
			_, err := l.Reconcile(t.Context(), ctrl.Request{})
			require.NoError(t, err)
			require.Equal(t, delay, l.delay())
		}
	})
}
