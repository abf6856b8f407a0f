package load

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// fakePods answers in memory for pods whose names say how they behave.
type fakePods struct{ requests atomic.Int32 }

func (f *fakePods) RoundTrip(r *http.Request) (*http.Response, error) {
	f.requests.Add(1)
	w := httptest.NewRecorder()
	switch r.URL.Host {
	case "leader":
		fmt.Fprint(w, `{"chips": [{"chip": "gpu-0"}]}`)
	case "follower":
		http.Error(w, "this pod does not lead", http.StatusServiceUnavailable)
	case "old":
		http.NotFound(w, r)
	case "gone":
		http.Error(w, `{"kind": "Status", "message": "no such pod"}`, http.StatusNotFound)
	case "forbidden":
		http.Error(w, `{"kind": "Status", "details": {"kind": "pods"}}`, http.StatusForbidden)
	case "redirects":
		http.Redirect(w, r, "http://leader/load", http.StatusFound)
	case "huge":
		fmt.Fprint(w, `{"chips": [`, strings.Repeat(`{},`, maxAnswerBytes), `{}]}`)
	case "hangs":
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return w.Result(), nil
}

func (f *fakePods) reader() NodeReader {
	address := func(pod DriverPod) (*url.URL, error) { return &url.URL{Scheme: "http", Host: pod.Name}, nil }
	return NodeReader{Transport: f, URL: address, Timeout: time.Minute}
}

func TestReadingOneNode(t *testing.T) {
	for names, want := range map[string]v1alpha1.LoadProblem{
		"leader": "", "leader follower": "", "follower leader": "", "old leader": "", "leader old": "",
		"": v1alpha1.LoadNoDriver, "old": v1alpha1.LoadNotServed, "old follower": v1alpha1.LoadNotServed, "follower old": v1alpha1.LoadNotServed,
		"follower": v1alpha1.LoadNoAnswer, "gone": v1alpha1.LoadNoAnswer, "redirects": v1alpha1.LoadNoAnswer, "huge": v1alpha1.LoadNoAnswer,
	} {
		var pods []DriverPod
		for name := range strings.FieldsSeq(names) {
			pods = append(pods, DriverPod{Name: name})
		}
		reading := new(fakePods).reader().Read(t.Context(), map[string][]DriverPod{"node": pods})["node"]
		if want == "" {
			require.NoError(t, reading.Err, names)
			require.Len(t, reading.Chips, 1, names)
		} else {
			require.Equal(t, want, reading.problem(), names)
			require.Empty(t, reading.Chips, names)
		}
	}
}

func TestReadingAThousandNodes(t *testing.T) {
	// read returns how many nodes have answered, and how many were asked. The clock is that of synctest.
	read := func(podOn func(node int) string) (answered, asked int) {
		synctest.Test(t, func(t *testing.T) {
			pods := map[string][]DriverPod{}
			for i := range 1000 {
				pods[fmt.Sprint("node-", i)] = []DriverPod{{Name: podOn(i)}}
			}
			var f fakePods
			readings := f.reader().Read(t.Context(), pods)
			require.Len(t, readings, len(pods))
			for _, reading := range readings {
				if reading.Err == nil {
					answered++
				}
			}
			asked = int(f.requests.Load())
		})
		return answered, asked
	}
	answered, _ := read(func(node int) string { return []string{"hangs", "leader"}[min(node/200, 1)] })
	require.Equal(t, 800, answered, "nodes that hang cost no other node its answer")
	for _, pod := range []string{"hangs", "forbidden"} {
		answered, asked := read(func(int) string { return pod })
		require.Zero(t, answered)
		require.LessOrEqual(t, asked, 2*parallelNodes, pod)
	}
}

func TestOnlyPodsOfTheDriversNamespaceAreAsked(t *testing.T) {
	s := clustertest.New()
	for _, name := range []string{"driver", "impostor", "mps", "starting"} {
		pod := s.WaitForResources(name)
		pod.Namespace, pod.Labels["app.kubernetes.io/name"] = "gpu-system", "kerf"
		pod.Spec.NodeName, pod.Status.Phase = clustertest.Node, corev1.PodRunning
	}
	s.Pods[1].Namespace = "kerf"
	s.Pods[2].Labels["app.kubernetes.io/name"] = "kerf-mps"
	s.Pods[3].Status.Phase = corev1.PodPending
	s.Classes[0].Labels = map[string]string{v1alpha1.LabelDriverNamespace: "gpu-system"}

	c := s.Cluster()
	require.Equal(t, map[string][]DriverPod{clustertest.Node: {{Namespace: "gpu-system", Name: "driver"}}, "bare": nil},
		DriverPods(c, driverNamespaces(c), []string{clustertest.Node, "bare"}))
}
