package kubectl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/load"
	"github.com/kerf-dra/kerf/internal/cluster/vendors"
)

// loadServer is an API server with a scene, the load of the scene's node, and the NamespaceLoad of the scene's namespace.
type loadServer struct {
	*clustertest.Scene
	node      v1alpha1.NodeLoad
	collected v1alpha1.NamespaceLoad
	// proxyError, if set, is what the proxy answers.
	proxyError *metav1.Status
	// tenant forbids all that is outside the scene's namespace.
	tenant bool
}

// newLoadServer has a busy GPU, an idle share, and a partition that gives no utilization.
func newLoadServer() *loadServer {
	s := &loadServer{Scene: clustertest.New().AddL4("gpu-0").AddT4("gpu-1").AddA30("gpu-2")}
	s.Run("busy", clustertest.GPU, "gpu-0")
	s.RunShare("idle", "gpu-1", 4, 30)
	s.Run("mute", clustertest.Small, "gpu-2-1g-0")
	driver := s.WaitForResources("kerf-abc")
	driver.Namespace, driver.Labels["app.kubernetes.io/name"] = "kerf", "kerf"
	driver.Spec.NodeName, driver.Status.Phase = clustertest.Node, corev1.PodRunning

	now := metav1.Now()
	for i, d := range []v1alpha1.DeviceLoad{
		{Claim: "busy", Device: "gpu-0", Load: v1alpha1.Load{UtilizationPercent: new(int32(80)), MemoryUsedBytes: new(int64(2 << 30))}},
		{Claim: "idle", Device: "gpu-1-shared", ShareID: "share-idle", IdleSince: new(metav1.NewTime(now.Add(-9 * time.Hour))),
			Load: v1alpha1.Load{UtilizationPercent: new(int32(0)), MemoryUsedBytes: new(int64(10 << 20))}},
		{Claim: "mute", Device: "gpu-2-1g-0"},
	} {
		d.Namespace = clustertest.Namespace
		s.node.Chips = append(s.node.Chips, v1alpha1.ChipLoad{
			Driver: clustertest.GPUDriver, Chip: fmt.Sprint("gpu-", i), Time: now, Load: d.Load, Devices: []v1alpha1.DeviceLoad{d},
		})
	}
	s.node.Chips[0].TemperatureCelsius, s.node.Chips[0].PowerMilliwatts = new(int32(61)), new(int64(70400))

	holdings := load.Holdings(s.Cluster(), vendors.Drivers())
	load.Readings{clustertest.Node: {Chips: s.node.Chips}}.Fill(holdings, now.Time)
	s.collected = v1alpha1.NamespaceLoad{Time: now, ValidUntil: metav1.NewTime(now.Add(time.Hour))}
	s.collected.Namespace, s.collected.Name = clustertest.Namespace, v1alpha1.NamespaceLoadName
	for _, h := range holdings {
		s.collected.Devices = append(s.collected.Devices, h.HeldLoad)
	}
	return s
}

func (s *loadServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	refuse := func(status metav1.Status) {
		status.Kind, status.APIVersion, status.Status = "Status", "v1", metav1.StatusFailure
		w.WriteHeader(int(status.Code))
		_ = json.NewEncoder(w).Encode(status)
	}
	switch {
	case path.Base(r.URL.Path) == "selfsubjectreviews":
		_, _ = fmt.Fprint(w, `{"status": {"userInfo": {"username": "oidc:o'neil@example.com"}}}`)
	case s.tenant && !strings.Contains(r.URL.Path, "/namespaces/"+clustertest.Namespace+"/"):
		refuse(metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden})
	case r.URL.Path != "/api/v1/namespaces/kerf/pods/kerf-abc:8080/proxy/load":
		items := map[string]any{
			"resourceslices": s.Slices, "resourceclaims": s.Claims, "deviceclasses": s.Classes, "pods": s.Pods, "nodes": s.Nodes,
			"namespaceloads": []v1alpha1.NamespaceLoad{s.collected},
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"items": items[path.Base(r.URL.Path)]})
	case s.proxyError != nil:
		refuse(*s.proxyError)
	default:
		_ = json.NewEncoder(w).Encode(s.node)
	}
}

func (s *loadServer) top(t *testing.T, args ...string) result {
	server := httptest.NewServer(s)
	defer server.Close()
	var stdout, stderr bytes.Buffer
	args = append([]string{"kubectl-kerf", "top", "--kubeconfig", os.DevNull, "--server", server.URL, "-n", clustertest.Namespace}, args...)
	code := Run(t.Context(), args, genericiooptions.IOStreams{Out: &stdout, ErrOut: &stderr})
	return result{stdout.String(), stderr.String(), code}
}

const topOfPods = `POD    SIZE     COMPUTE   UTIL   MEMORY   USED   IDLE   NODE
busy   whole    -         80%    22Gi     2Gi    no     node
idle   share    30%       0%     4Gi      10Mi   9h     node
mute   1g.6gb   -         -      6Gi      -      -      node
`

func TestTopViews(t *testing.T) {
	s := newLoadServer()
	require.Equal(t, result{stdout: topOfPods}, s.top(t))
	require.Equal(t, result{stdout: `NAMESPACE   PODS   SIZE                 COMPUTE   UTIL           MEMORY   USED    IDLE
default     3      1g.6gb,share,whole   30%       40% (2 of 3)   32Gi     >=2Gi   no
`}, s.top(t, "--by", "namespace", "-A"))
	require.Equal(t, result{stdout: `NODE   CHIP    SIZE     COMPUTE   UTIL   MEMORY   HELD   USED   TEMP   POWER   PODS
node   gpu-0   whole    -         80%    22Gi     22Gi   2Gi    61C    70W     default/busy
node   gpu-1   share    30%       0%     16Gi     4Gi    10Mi   -      -       default/idle
node   gpu-2   1g.6gb   -         -      24Gi     6Gi    -      -      -       default/mute
`}, s.top(t, "--by", "chip", clustertest.Node))
	require.Empty(t, s.top(t, "-l", "zone=elsewhere").stdout)
	require.Contains(t, s.top(t, "-n", "other").stderr, "No devices are held in namespace other")
}

func TestTopExplainsRows(t *testing.T) {
	s := newLoadServer()
	s.Run("starts", clustertest.Small, "gpu-2-1g-1")
	s.Claims[0].Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: "second"}}
	got := s.top(t)
	require.Regexp(t, `\nsecond +whole +- +80% `, got.stdout)
	require.Contains(t, got.stderr, "were not prepared: default/starts.")
	require.Contains(t, got.stderr, "load of the whole claim: default/busy.")
	require.Zero(t, got.code)
}

func TestTopIdle(t *testing.T) {
	s := newLoadServer()
	require.Contains(t, s.top(t, "--idle", "1d").stderr, "idle for 24h")
	got := s.top(t, "--idle", "2h")
	require.Regexp(t, `^POD .*\nidle .* 9h .*\n$`, got.stdout)
	require.Contains(t, got.stderr, "no utilization for their devices: default/mute.")
	require.Equal(t, exitPartial, got.code)

	var list topList[load.Holder]
	require.NoError(t, json.Unmarshal([]byte(s.top(t, "--idle", "10h", "-o", "json").stdout), &list))
	require.Empty(t, list.Items)
	require.Len(t, list.Unjudged, 1)
	require.Zero(t, list.Unjudged[0].Load)
}

func TestTopIdleCountsFromThePodsStart(t *testing.T) {
	for _, tenant := range []bool{false, true} {
		s := newLoadServer()
		s.tenant = tenant
		s.Pods[1].Status.StartTime = new(metav1.NewTime(time.Now().Add(-20 * time.Minute)))
		require.Empty(t, s.top(t, "--idle", "2h").stdout, "the claim has been idle for 9h, but the pod is new")
		require.Regexp(t, `\nidle .* 20m `, s.top(t, "--idle", "10m").stdout)
	}
}

func TestTopForATenant(t *testing.T) {
	s := newLoadServer()
	s.tenant = true
	require.Equal(t, result{stdout: topOfPods}, s.top(t))
	require.Equal(t, exitPartial, s.top(t, "-A").code)
	require.Equal(t, exitError, s.top(t, "--by", "chip").code)
	require.Contains(t, s.top(t, "-n", "other").stderr, "you may not list resourceclaims in namespace other")

	s.collected.ValidUntil = metav1.NewTime(time.Now().Add(-time.Minute))
	got := s.top(t)
	require.Regexp(t, `\nbusy +whole +- +- +22Gi +- +- `, got.stdout)
	require.Contains(t, got.stderr, "out of date")
	require.Equal(t, exitPartial, got.code)
}

func TestTopWithoutTheProxy(t *testing.T) {
	s := newLoadServer()
	s.proxyError = &metav1.Status{Code: http.StatusForbidden, Details: &metav1.StatusDetails{Kind: "pods"}}
	require.Equal(t, result{stdout: topOfPods}, s.top(t))
	s.Classes[0].Labels = map[string]string{v1alpha1.LabelDriverNamespace: "kerf", "app.kubernetes.io/instance": "gpus"}
	require.Contains(t, s.top(t, "--by", "chip").stderr,
		`kubectl create rolebinding gpus-load-reader-oidc-o-neil-example.com -n kerf --role gpus-load-reader --user 'oidc:o'\''neil@example.com'`)

	s.proxyError = &metav1.Status{Code: http.StatusServiceUnavailable, Message: "no route\x1b[2J"}
	got := s.top(t)
	require.Equal(t, topOfPods, got.stdout)
	require.Contains(t, got.stderr, "let the API server reach port 8080")
	require.Zero(t, got.code)

	got = s.top(t, "--by", "chip")
	require.Regexp(t, `gpu-0 +whole +- +- +22Gi +22Gi +- +- +- `, got.stdout)
	require.Contains(t, got.stderr, "figures from node are missing. Kerf did not answer (no route [2J)")
	require.Equal(t, exitPartial, got.code)
}

func TestTopNamesMistakes(t *testing.T) {
	s := newLoadServer()
	for args, want := range map[string]string{
		"--by node": "use one of pod, namespace, chip", "--idle 0": "give a time", "--idle -1h": "give a time",
		"--idle 1h --by chip": "leave out --by chip", "chips": "write --by chip", "absent": `no node "absent"`, "-l (": "--selector",
	} {
		got := s.top(t, strings.Fields(args)...)
		require.Contains(t, got.stderr, want, args)
		require.Equal(t, exitError, got.code, args)
	}
}
