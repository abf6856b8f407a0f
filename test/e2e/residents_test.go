package e2e

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

const (
	briskInterval = 250 * time.Millisecond
	briskGrace    = 2 * time.Second
)

// briskLab describes a lab whose Kerf has short intervals and a short grace period.
func briskLab(hardware string) lab.Options {
	return lab.Options{Hardware: hardware, DriverEnv: []string{
		"KERF_SYNC_INTERVAL=" + briskInterval.String(), "KERF_REORDER_INTERVAL=" + briskInterval.String(),
		"KERF_GRACE_PERIOD=" + briskGrace.String(),
	}}
}

// healthCalls are the library calls that each round of Kerf's checks makes once for a
// chip, by the start of the chip's name.
var healthCalls = map[string]string{"gpu": "nvmlDeviceGetFieldValues", "npu": "dcmi_get_device_health"}

// awaitSyncRounds waits until Kerf has checked every chip so many more times. All of
// Kerf's loops have the same interval, so a test that expects nothing to happen waits
// for this sign of their work, and not for a time in which Kerf may have stood still.
func (c *cluster) awaitSyncRounds(rounds int) {
	c.t.Helper()
	require.NoError(c.t, c.Node().Trace(true))
	c.eventually(func(t *assert.CollectT) {
		calls, err := c.Node().Calls()
		require.NoError(t, err)
		counts := map[sim.Call]int{}
		for _, call := range calls {
			counts[call]++
		}
		for _, chip := range c.Node().Chips() {
			kind, _, _ := strings.Cut(chip, "-")
			// The last round has ended once the next has begun.
			require.Greater(t, counts[sim.Call{Chip: chip, Name: healthCalls[kind]}], rounds, "checks of %s", chip)
		}
	})
	require.NoError(c.t, c.Node().Trace(false))
}

// residentRequest returns what a pod asks for, going by the end of its name.
func residentRequest(pod string) resourceapi.DeviceRequest {
	return map[string]resourceapi.DeviceRequest{
		"gpu":  gpuRequest(),
		"mig":  migRequest("1g.10gb"),
		"npu":  request("npu", lab.NPUClass, 1),
		"vnpu": request("vnpu", lab.VNPUClass, 1, withNPUAttribute("profile", "vir05_1c_16g")),
	}[pod[strings.LastIndex(pod, "-")+1:]]
}

// residents are running pods, and the node as it was when they were last seen.
type residents struct {
	pods       []string
	containers []string
	partitions []sim.Partition
}

// submitResidents creates pods with names like "old-mig", each on its own claim.
func (c *cluster) submitResidents(pods ...string) {
	c.t.Helper()
	for _, pod := range pods {
		c.createClaim(pod, residentRequest(pod))
		c.createPod(pod, pod)
	}
}

func (c *cluster) startResidents(pods ...string) residents {
	c.t.Helper()
	c.submitResidents(pods...)
	return c.awaitResidents(pods...)
}

// awaitResidents waits until each pod runs, and asserts that it has its device.
func (c *cluster) awaitResidents(pods ...string) residents {
	c.t.Helper()
	for _, pod := range pods {
		report := c.probe(pod)
		switch d := c.allocated(pod)[0]; {
		case strings.HasPrefix(d.Name, "gpu-"):
			c.requireSees(report, d)
		case d.profile() == "":
			c.requireSeesNPUs(report, d.Name)
		default:
			c.requireSeesVNPU(report, d)
		}
	}
	return residents{pods: pods, containers: c.residentContainers(pods), partitions: c.partitions()}
}

func (c *cluster) residentContainers(pods []string) (ids []string) {
	c.t.Helper()
	for _, pod := range pods {
		status := c.pod(pod).Status.ContainerStatuses[0]
		require.NotNil(c.t, status.State.Running, "pod %s: %+v", pod, status)
		ids = append(ids, status.ContainerID)
	}
	return ids
}

// requireResidentsUntouched asserts that nothing was restarted, remade, added or withheld.
func (c *cluster) requireResidentsUntouched(r residents) {
	c.t.Helper()
	c.awaitChipsWithTaints()
	require.Equal(c.t, r.partitions, c.partitions())
	require.Equal(c.t, r.containers, c.residentContainers(r.pods))
}

// restartResidents kills the containers, which come back without a new Prepare.
func (c *cluster) restartResidents(r residents) residents {
	c.t.Helper()
	for _, id := range r.containers {
		c.signalContainer(id, syscall.SIGKILL)
	}
	c.awaitNewContainers(r)
	now := c.awaitResidents(r.pods...)
	require.Equal(c.t, r.partitions, now.partitions)
	return now
}

func (c *cluster) awaitNewContainers(r residents) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		for i, name := range r.pods {
			pod, err := c.Client().CoreV1().Pods(namespace).Get(c.t.Context(), name, metav1.GetOptions{})
			require.NoError(t, err)
			status := pod.Status.ContainerStatuses[0]
			require.True(t, status.State.Running != nil && status.ContainerID != r.containers[i], "pod %s: %+v", name, status)
		}
	})
}

// signalContainer fails if the container has ended.
func (c *cluster) signalContainer(id string, signal syscall.Signal) {
	c.t.Helper()
	require.NoError(c.t, c.trySignal(id, signal))
}

func (c *cluster) trySignal(id string, signal syscall.Signal) error {
	pid, err := os.ReadFile(c.Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + path.Base(id) + "/init.pid"))
	if err != nil {
		return err
	}
	// The id means that process only inside the lab.
	return c.RunCommand(command(c.t, "sh", "-c", fmt.Sprintf("kill -%d %s", signal, pid)))
}

// forceDeleteResidents removes pods from the API server without waiting for the kubelet.
func (c *cluster) forceDeleteResidents(pods ...string) {
	c.t.Helper()
	for _, pod := range pods {
		require.NoError(c.t, c.Client().CoreV1().Pods(namespace).Delete(c.t.Context(), pod, *metav1.NewDeleteOptions(0)))
	}
}

func (c *cluster) killComponent(component lab.Component) {
	c.t.Helper()
	require.NoError(c.t, c.Stop(c.t.Context(), component, syscall.SIGKILL))
}

func (c *cluster) startComponent(component lab.Component) {
	c.t.Helper()
	require.NoError(c.t, c.Start(c.t.Context(), component))
}

// chipsWithTaints returns entries like "gpu-0 occupied". It fails unless every
// chip is published.
func (c *cluster) chipsWithTaints(t require.TestingT) (tainted []string) {
	list, err := c.Client().ResourceV1().ResourceSlices().List(c.t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	var names []string
	for _, slice := range list.Items {
		for _, d := range slice.Spec.Devices {
			names = append(names, device{d}.chip())
			for _, taint := range d.Taints {
				tainted = append(tainted, device{d}.chip()+" "+taint.Value)
			}
		}
	}
	require.Subset(t, names, c.Node().Chips())
	slices.Sort(tainted)
	return slices.Compact(tainted)
}

func (c *cluster) awaitChipsWithTaints(want ...string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) { require.Equal(t, want, c.chipsWithTaints(t)) })
}

// warningsOfReason returns the warnings so far, as "name: message".
func (c *cluster) warningsOfReason(t require.TestingT, reason string) (warnings []string) {
	events, err := c.Client().CoreV1().Events(metav1.NamespaceAll).List(c.t.Context(),
		metav1.ListOptions{FieldSelector: "reason=" + reason + ",type=" + corev1.EventTypeWarning})
	require.NoError(t, err)
	for _, event := range events.Items {
		warnings = append(warnings, event.InvolvedObject.Name+": "+event.Message)
	}
	return warnings
}
