package driver

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
)

const (
	interval    = 5 * time.Second
	gracePeriod = time.Minute
	small       = "chip-0-1s-0"
)

// node is all that outlasts a Kerf process: two cards, the disk, the kubelet and the API server.
type node struct {
	t       *testing.T
	options Options
	backend *fake.Backend
	api     *nodetest.APIServer
	events  nodetest.Events
	config  *nodetest.Config
	// usage is the kubelet's answer. While it is nil, the kubelet is down.
	usage atomic.Pointer[kubelet.Usage]
}

func newNode(t *testing.T) *node {
	n := &node{t: t, backend: fake.New(2), api: nodetest.NewAPIServer(t), events: nodetest.NewEvents(), config: nodetest.NewConfig()}
	n.usage.Store(&kubelet.Usage{})
	n.options = Options{
		Vendor: n.backend.Vendor(), Host: nodetest.NewHost(t), Backend: n.backend, Config: n.config.Get, Client: n.api, Events: n.events,
		NodeName: nodetest.NodeName, KubeletDir: t.TempDir(), CDIDir: t.TempDir(),
		PrepareTimeout: time.Second, Interval: interval, ReorderInterval: interval, GracePeriod: gracePeriod,
	}
	return n
}

func runOnNode(t *testing.T, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) { test(t, newNode(t)) })
}

func (n *node) askKubelet(context.Context) (kubelet.Usage, error) {
	if usage := n.usage.Load(); usage != nil {
		return *usage, nil
	}
	return kubelet.Usage{}, errors.New("the kubelet is down")
}

// process is one Kerf without its sockets, which do not work inside synctest.
type process struct {
	*Driver
	node    *node
	plugin  *kubeletPlugin
	serving atomic.Bool
	stop    func()
}

// launch starts a process, and lets no time pass.
func (n *node) launch() *process {
	ctx, cancel := context.WithCancelCause(nodetest.Context(n.t))
	p := &process{Driver: New(n.options), node: n}
	p.plugin = p.newPlugin(cancel)
	leader := p.newLeader()
	leader.askKubelet = n.askKubelet
	var wg sync.WaitGroup
	wg.Go(func() { leader.runWhenElected(ctx, func() { p.serving.Store(true) }) })
	wg.Go(func() { p.reporter.Run(ctx) })
	p.stop = func() {
		cancel(nil)
		wg.Wait()
	}
	n.t.Cleanup(p.stop)
	synctest.Wait()
	return p
}

// start starts a process, and gives it the time to publish.
func (n *node) start() *process {
	p := n.launch()
	nodetest.Advance(interval)
	return p
}

// prepare stores an allocated claim, and has the process prepare it.
func (p *process) prepare(name string, devices ...string) {
	t, claim := p.node.t, nodetest.Claim(name, devices...)
	p.node.api.PutClaim(claim)
	results, err := p.plugin.PrepareResourceClaims(t.Context(), []*resourceapi.ResourceClaim{claim})
	require.NoError(t, err)
	require.NoError(t, results[claim.UID].Err)
}

// unprepare has the process release a claim, which is then deleted.
func (p *process) unprepare(name string) {
	t, claim := p.node.t, nodetest.Claim(name)
	results, err := p.plugin.UnprepareResourceClaims(t.Context(), []kubeletplugin.NamespacedObject{{UID: claim.UID}})
	require.NoError(t, err)
	require.NoError(t, results[claim.UID])
	p.node.deleteClaim(name)
}

func (n *node) deleteClaim(name string) {
	require.NoError(n.t, n.api.ResourceV1().ResourceClaims(nodetest.Namespace).Delete(n.t.Context(), name, metav1.DeleteOptions{}))
}

// readyReason returns the reason in the status of a claim's first device.
func (n *node) readyReason(claimName string) string {
	entries := n.api.Claim(claimName).Status.Devices
	require.NotEmpty(n.t, entries)
	return entries[0].Conditions[0].Reason
}

// requireEvent asserts that an event since the last call matches the pattern.
func (n *node) requireEvent(pattern string) {
	n.t.Helper()
	require.Regexp(n.t, pattern, strings.Join(n.events.Take(), "\n"))
}

// hang makes one method block for one card, until release is called.
func (n *node) hang(method, cardName string) (release func()) {
	released := make(chan struct{})
	n.backend.Intercept(func(ctx context.Context, call fake.Call) error {
		if call.Method != method || call.Card.Name != cardName {
			return nil
		}
		select {
		case <-released:
			return nil
		case <-ctx.Done():
			return device.Hung.Errorf("%s does not answer", cardName)
		}
	})
	return func() { close(released) }
}

func faulty(chip, code string) device.Health {
	return device.Health{Faults: []device.Fault{{Chip: chip, Code: code, Message: "the chip has " + code}}}
}
