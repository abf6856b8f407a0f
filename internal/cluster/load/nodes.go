package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

const (
	// Port is that on which the chart has the node driver serve its load.
	Port = "8080"
	// parallelNodes is how many nodes are asked at once.
	parallelNodes = 64
	// maxAnswerBytes is several times the answer of a node that is full of shares.
	maxAnswerBytes = 1 << 20
	// maxDetailBytes bounds what is quoted of a refusal.
	maxDetailBytes = 200
)

// DriverPod is a pod of the node driver.
type DriverPod struct {
	Namespace, Name, IP string
}

// DriverPods returns the node driver's running pods on some nodes, by node. A node has two during a rolling update.
// Anyone can give a pod the driver's labels, so only the pods of the driver's namespaces count.
func DriverPods(c *cluster.Cluster, namespaces, nodes []string) map[string][]DriverPod {
	byNode := make(map[string][]DriverPod, len(nodes))
	for _, node := range nodes {
		byNode[node] = nil
	}
	for _, pod := range c.Pods(func(pod *cluster.Pod) bool {
		return slices.Contains(namespaces, pod.Namespace) && pod.Labels["app.kubernetes.io/name"] == "kerf" &&
			pod.Status.Phase == corev1.PodRunning
	}) {
		if others, wanted := byNode[pod.Spec.NodeName]; wanted {
			byNode[pod.Spec.NodeName] = append(others, DriverPod{Namespace: pod.Namespace, Name: pod.Name, IP: pod.Status.PodIP})
		}
	}
	return byNode
}

// NodeReader asks the node driver's pods for their load.
type NodeReader struct {
	Transport http.RoundTripper
	// URL returns where a pod serves its load.
	URL func(DriverPod) (*url.URL, error)
	// Timeout bounds the wait for one pod.
	Timeout time.Duration
}

// Read asks the pods of each node. It gives up on the remaining nodes if the API server forbids a request, or if
// many nodes have timed out and none has answered, as happens behind a firewall.
func (r NodeReader) Read(ctx context.Context, pods map[string][]DriverPod) Readings {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var (
		group    errgroup.Group
		mu       sync.Mutex
		readings = make(Readings, len(pods))
		answered bool
		timeouts int
	)
	group.SetLimit(parallelNodes)
	// The order of a map is random, so a rack that is down does not look like a firewall.
	for node, candidates := range pods {
		group.Go(func() error {
			reading := r.readNode(ctx, candidates)
			mu.Lock()
			defer mu.Unlock()
			readings[node] = reading
			answered = answered || reading.Err == nil
			if isTimeout(reading.Err) {
				timeouts++
			}
			if errors.Is(reading.Err, errForbidden) || !answered && timeouts >= parallelNodes {
				giveUp(reading.Err)
			}
			return nil
		})
	}
	_ = group.Wait() // each node's error is in its reading
	return readings
}

var (
	errNoDriver  = errors.New("no pod of Kerf runs there")
	errNotServed = errors.New("the pod serves no load")
	errForbidden = errors.New("forbidden")
)

func isTimeout(err error) bool {
	timeout, is := errors.AsType[net.Error](err)
	return is && timeout.Timeout()
}

// readNode asks each of a node's pods, since only one of them leads and has readings.
func (r NodeReader) readNode(ctx context.Context, pods []DriverPod) (reading NodeReading) {
	reading.Err = errNoDriver
	for _, pod := range pods {
		chips, err := r.readPod(ctx, pod)
		reading.Chips = append(reading.Chips, chips...)
		// An old release that still leads is the reason why the new pod beside it has nothing to tell.
		if err == nil || reading.Err != nil && !errors.Is(reading.Err, errNotServed) {
			reading.Err = err
		}
	}
	return reading
}

func (r NodeReader) readPod(ctx context.Context, pod DriverPod) ([]v1alpha1.ChipLoad, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	address, err := r.URL(pod)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	// An http.Client would follow a node's redirect, with the user's credentials.
	response, err := r.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, refusal(response.StatusCode, body)
	}
	var answer v1alpha1.NodeLoad
	if err := json.Unmarshal(body, &answer); err != nil {
		return nil, fmt.Errorf("the answer is not a load of at most %d bytes: %.*s", maxAnswerBytes, maxDetailBytes, err)
	}
	return answer.Chips, nil
}

// refusal returns the error for an answer that is no load. The API server's proxy refuses with a Status, and a pod with text.
func refusal(code int, body []byte) error {
	var status metav1.Status
	fromProxy := json.Unmarshal(body, &status) == nil && status.Kind == "Status"
	switch {
	case fromProxy && code == http.StatusForbidden && status.Details != nil && status.Details.Kind == "pods":
		return errForbidden
	case fromProxy:
		return fmt.Errorf("%.*s", maxDetailBytes, status.Message)
	case code == http.StatusNotFound:
		return errNotServed
	}
	return fmt.Errorf("status %d: %.*s", code, maxDetailBytes, strings.TrimSpace(string(body)))
}
