package e2e

import (
	"context"
	"net"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	dra "k8s.io/kubelet/pkg/apis/dra/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/kerf-dra/kerf/test/lab"
)

func TestNeighboursOnTheNode(t *testing.T) {
	t.Parallel()
	options := briskLab("h100-80:2,910b3:2")
	// In any other order, each pod that comes or goes would have slices rewritten.
	options.DriverConfig = configWithRules(t, "- {order: fixed}")
	c := startCluster(t, options)

	c.run("an idle node writes nothing to the API server", func(_ *testing.T, c *cluster) {
		r := c.startResidents("mig", "vnpu")
		// The kubelet renews its lease, and may still be reporting the pods' start.
		writes := regexp.MustCompile(`^apiserver_request_total\{.*verb="(POST|PUT|PATCH|APPLY|DELETE|DELETECOLLECTION)"`)
		count := func(t require.TestingT) int {
			return c.sumAPIServerMetrics(t, func(line string) bool {
				return writes.MatchString(line) && !strings.Contains(line, `resource="leases"`)
			})
		}
		c.eventually(func(t *assert.CollectT) {
			before := count(t)
			require.Positive(t, before)
			c.awaitSyncRounds(16) // a discovery comes every 12
			require.Equal(t, before, count(t))
		})
		c.stop(r.pods...)
	})

	c.run("a rolling update", func(t *testing.T, c *cluster) {
		r := c.startResidents("mig", "vnpu")
		published := c.slices()
		// Each publisher watches its slices.
		isWatch := regexp.MustCompile(`^apiserver_longrunning_requests\{.*resource="resourceslices".*verb="WATCH"`).MatchString
		watches := func(t require.TestingT) int { return c.sumAPIServerMetrics(t, isWatch) }
		onePublisher := watches(t)
		require.Positive(t, onePublisher)

		pods := func(step string) []string { return []string{step + "-mig", step + "-vnpu"} }
		// The new pod never counts as available, so the old one stays.
		c.kubectl("patch", "daemonset", lab.Release, "--namespace", lab.Namespace, "--patch", `{"spec": {"minReadySeconds": 3600}}`)
		c.submitResidents(pods("before")...)
		c.kubectl("rollout", "restart", "daemonset", lab.Release, "--namespace", lab.Namespace)
		c.eventually(func(t *assert.CollectT) {
			both := c.driverPods(t)
			require.Len(t, both, 2)
			require.False(t, slices.ContainsFunc(both, func(pod corev1.Pod) bool {
				return len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready
			}))
		})
		c.startResidents(pods("during")...)
		c.awaitResidents(pods("before")...)
		require.Equal(t, onePublisher, watches(t))

		c.kubectl("patch", "daemonset", lab.Release, "--namespace", lab.Namespace, "--patch", `{"spec": {"minReadySeconds": 0}}`)
		c.submitResidents(pods("after")...)
		c.kubectl(append([]string{"delete", "pod", "--wait=false"}, pods("before")...)...)
		c.awaitRollout()
		c.awaitResidents(pods("after")...)
		c.stop(slices.Concat(pods("during"), pods("after"))...)
		c.deleteClaims(pods("before")...)
		c.eventually(func(t *assert.CollectT) { require.Equal(t, onePublisher, watches(t)) })
		require.Equal(t, published, c.slices(), "no slice was written, so even the resource versions are the same")
		require.Empty(t, c.warningsOfReason(t, "FailedPrepareDynamicResources"))
		c.requireResidentsUntouched(r)
		c.stop(r.pods...)
		c.requireNothingLeft()
	})

	c.run("a device plugin", func(t *testing.T, c *cluster) {
		advertised := map[corev1.ResourceName]string{"nvidia.com/gpu": c.uuidOf("gpu-0"), "huawei.com/Ascend910": "Ascend910-0"}
		limits := corev1.ResourceList{}
		var plugins []*grpc.Server
		for name, id := range advertised {
			plugins = append(plugins, c.startOneChipPlugin(string(name), id))
			limits[name] = resource.MustParse("1")
		}
		withheld := []string{"gpu-0 device-plugin", "npu-0 device-plugin"}
		c.awaitChipsWithTaints(withheld...)
		c.eventually(func(t *assert.CollectT) {
			warnings := strings.Join(c.warningsOfReason(t, "DevicesWithheld"), "\n")
			require.Regexp(t, "gpu-0 .*nvidia.com/gpu", warnings)
			require.Regexp(t, "npu-0 .*huawei.com/Ascend910", warnings)
		})
		c.submit(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "legacy"},
			Spec: corev1.PodSpec{Containers: []corev1.Container{
				{Name: "probe", Image: lab.ProbeImage, Resources: corev1.ResourceRequirements{Limits: limits}},
			}},
		})
		r := c.startResidents("mig", "vnpu")
		require.Equal(t, []string{"gpu-1", "npu-1"}, []string{r.partitions[0].Chip, r.partitions[1].Chip})
		c.probe("legacy")

		for _, plugin := range plugins {
			plugin.Stop()
		}
		c.awaitSyncRounds(6)
		require.Equal(t, withheld, c.chipsWithTaints(t), "the plugin's pod still runs")
		c.deletePods("legacy")
		c.requireResidentsUntouched(r)
		c.stop(r.pods...)
		c.requireNothingLeft()
	})

	c.run("a rival under the driver's name", func(t *testing.T, c *cluster) {
		c.killComponent(lab.Driver)
		for _, driver := range []string{lab.GPUDriver, lab.NPUDriver} {
			socket := lab.KubeletDir + "/plugins_registry/" + driver + "-reg.sock"
			c.serveInLab(socket, func(server *grpc.Server) {
				registration.RegisterRegistrationServer(server, rivalRegistration{driver: driver, socket: socket})
			})
		}
		err := c.Start(t.Context(), lab.Driver)
		require.ErrorContains(t, err, "exited with status 1")
		require.ErrorContains(t, err, "another program already serves")
	})
}

// sumAPIServerMetrics adds up the samples whose lines are chosen.
func (c *cluster) sumAPIServerMetrics(t require.TestingT, chosen func(line string) bool) (sum int) {
	metrics, err := c.Client().Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(c.t.Context())
	require.NoError(t, err)
	for line := range strings.SplitSeq(string(metrics), "\n") {
		if chosen(line) {
			value, err := strconv.Atoi(line[strings.LastIndex(line, " ")+1:])
			require.NoError(t, err)
			sum += value
		}
	}
	return sum
}

// serveInLab serves gRPC on a socket inside the lab, at most until the test ends.
func (c *cluster) serveInLab(socket string, register func(*grpc.Server)) *grpc.Server {
	c.t.Helper()
	listener, err := new(net.ListenConfig).Listen(c.t.Context(), "unix", c.Path(socket))
	require.NoError(c.t, err)
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }() // ends with Stop
	c.t.Cleanup(server.Stop)
	return server
}

// rivalRegistration is how another DRA driver presents itself to the kubelet.
type rivalRegistration struct {
	registration.UnimplementedRegistrationServer
	driver, socket string
}

func (r rivalRegistration) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{
		Type: registration.DRAPlugin, Name: r.driver, Endpoint: r.socket, SupportedVersions: []string{dra.DRAPluginService},
	}, nil
}

func (rivalRegistration) NotifyRegistrationStatus(
	context.Context, *registration.RegistrationStatus,
) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

// oneChipPlugin is a device plugin that advertises one device.
type oneChipPlugin struct {
	deviceplugin.UnimplementedDevicePluginServer
	id string
}

func (c *cluster) startOneChipPlugin(resourceName, id string) *grpc.Server {
	c.t.Helper()
	endpoint := path.Base(resourceName) + ".sock"
	server := c.serveInLab(deviceplugin.DevicePluginPath+endpoint, func(server *grpc.Server) {
		deviceplugin.RegisterDevicePluginServer(server, oneChipPlugin{id: id})
	})
	kubelet, err := grpc.NewClient("unix://"+c.Path(deviceplugin.KubeletSocket), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(c.t, err)
	defer func() { require.NoError(c.t, kubelet.Close()) }()
	_, err = deviceplugin.NewRegistrationClient(kubelet).Register(c.t.Context(),
		&deviceplugin.RegisterRequest{Version: deviceplugin.Version, Endpoint: endpoint, ResourceName: resourceName})
	require.NoError(c.t, err)
	return server
}

func (oneChipPlugin) GetDevicePluginOptions(context.Context, *deviceplugin.Empty) (*deviceplugin.DevicePluginOptions, error) {
	return &deviceplugin.DevicePluginOptions{}, nil
}

func (p oneChipPlugin) ListAndWatch(_ *deviceplugin.Empty, stream deviceplugin.DevicePlugin_ListAndWatchServer) error {
	err := stream.Send(&deviceplugin.ListAndWatchResponse{Devices: []*deviceplugin.Device{{ID: p.id, Health: deviceplugin.Healthy}}})
	if err == nil {
		<-stream.Context().Done()
	}
	return err
}

// Allocate is called for one container at a time.
func (oneChipPlugin) Allocate(context.Context, *deviceplugin.AllocateRequest) (*deviceplugin.AllocateResponse, error) {
	return &deviceplugin.AllocateResponse{ContainerResponses: []*deviceplugin.ContainerAllocateResponse{{}}}, nil
}
