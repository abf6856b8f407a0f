package healing

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// newTestRetrier returns a retrier, and its count of patches by the pod's name.
func newTestRetrier() (*retrier, map[string]int) {
	client, patches := &fake.Clientset{}, map[string]int{}
	client.AddReactor("patch", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		patches[action.(clienttesting.PatchAction).GetName()]++
		return true, &corev1.Pod{}, nil
	})
	return &retrier{client: client}, patches
}

func TestWhichPodsAreRetried(t *testing.T) {
	prepared := func(p clustertest.Pod) { p.Claim.Status.Devices[0].Conditions[0].Status = metav1.ConditionTrue }
	for name, test := range map[string]struct {
		change  func(scene, clustertest.Pod)
		patches int
	}{
		"Prepare failed":         {func(scene, clustertest.Pod) {}, 2},
		"the driver is down":     {func(_ scene, p clustertest.Pod) { p.Claim.Status.Devices = nil }, 2},
		"the node has rebooted":  {func(_ scene, p clustertest.Pod) { prepared(p); p.Status.Phase = corev1.PodRunning }, 2},
		"it has a sandbox":       {func(_ scene, p clustertest.Pod) { giveSandbox(p) }, 0},
		"it pulls its images":    {func(_ scene, p clustertest.Pod) { prepared(p) }, 0},
		"it is being deleted":    {func(_ scene, p clustertest.Pod) { p.DeletionTimestamp = new(metav1.Now()) }, 0},
		"its node is not ready":  {func(s scene, _ clustertest.Pod) { s.loseNode() }, 0},
		"another driver's claim": {func(_ scene, p clustertest.Pod) { p.Claim.Status.Allocation.Devices.Results[0].Driver = "other" }, 0},
	} {
		inBubble(t, name, func(t *testing.T) {
			s := newScene()
			test.change(s, s.failing("pod", "gpu-0-1g-0"))
			r, patches := newTestRetrier()
			s.runFor(t, r, retryPeriod, 10*time.Second)
			require.Equal(t, test.patches, patches["pod"])
		})
	}
}

func TestRetriesStayFrequent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene()
		s.failing("pod", "gpu-0-1g-0")
		r, patches := newTestRetrier()
		s.runFor(t, r, retryPeriod, 15*time.Minute)
		clear(patches)
		s.runFor(t, r, retryPeriod, 2*time.Minute)
		require.Equal(t, 30, patches["pod"])
	})
}

func TestRetriesAreLimitedAndFair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene()
		for i := range 5 * maxRetriesPerRound {
			s.failing(fmt.Sprint("pod-", i), "gpu-0-1g-0")
		}
		r, patches := newTestRetrier()
		s.runFor(t, r, retryPeriod, retryInterval+5*retryPeriod)
		require.Len(t, patches, 5*maxRetriesPerRound)
		for name, count := range patches {
			require.Equal(t, 1, count, name)
		}
	})
}
