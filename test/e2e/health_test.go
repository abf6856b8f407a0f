package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

func TestFaultsComeAndGo(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80:2,910b3:2"))
	r := c.startResidents("gpu", "mig", "npu", "vnpu")
	c.awaitHealthy(r.pods...)
	chipOf := func(pod string) string { return c.allocated(pod)[0].chip() }

	// In the commands, CHIP stands for the pod's.
	for _, test := range []struct {
		name, pod, code, message string
		begin, end               string
	}{
		{"a fatal XID", "mig", "xid-79", "XID 79", "xid CHIP 79 --recovery=reset", "recovery CHIP none"},
		{"a lost GPU", "gpu", "lost", "GPU is lost", "lost CHIP", "lost CHIP --undo"},
		{"an unplugged GPU", "mig", "lost", "GPU is lost", "unplug CHIP", "unplug CHIP --undo"},
		{"an Ascend fault", "vnpu", "major", "health as major", "health CHIP major", "health CHIP minor"},
		{"a failing health call", "npu", "failing", "read the chip's health", "call fail dcmi_get_device_health --chip CHIP", "clear"},
		{"a lost NPU", "vnpu", "lost", "reset the chip", "lost CHIP", "clear"},
	} {
		chip := chipOf(test.pod)
		c.run(test.name, func(t *testing.T, c *cluster) {
			act := func(args string) {
				c.fault(strings.Fields(strings.ReplaceAll(args, "CHIP", chip))...).requireSuccess(t)
			}
			act(test.begin)
			c.awaitUnhealthy(map[string]string{chip: test.code})
			require.Equal(t, resourceapi.DeviceTaintEffectNoSchedule, c.device(chip).taint(v1alpha1.TaintUnhealthy).Effect)
			c.awaitWarning("ChipUnhealthy", chip+` \(kerf.dev/unhealthy=`+test.code+`\).*`+test.message)
			c.awaitDeviceHealth(test.pod, corev1.ResourceHealthStatusUnhealthy, test.message)
			c.awaitHealthy(slices.DeleteFunc(slices.Clone(r.pods), func(pod string) bool { return pod == test.pod })...)

			act(test.end)
			c.awaitHealthy(test.pod)
			c.requireResidentsUntouched(r)
		})
	}

	c.run("pods end on broken chips", func(t *testing.T, c *cluster) {
		require.NoError(t, c.Node().SetLost("gpu-0", true))
		require.NoError(t, c.Node().SetLost("gpu-1", true))
		require.NoError(t, c.Node().SetHealth("npu-0", 3))
		c.awaitUnhealthy(map[string]string{"gpu-0": "lost", "gpu-1": "lost", "npu-0": "critical"})
		c.stop(r.pods...)
		for _, chip := range c.Node().Chips() {
			require.NoError(t, c.Node().Reset(chip))
		}
		c.awaitChipsWithTaints()
		c.requireNothingLeft()
	})

	c.run("the command line names its mistakes", func(t *testing.T, c *cluster) {
		c.fault("xid", "gpu-9", "79").requireFailure(t, "unknown chip")
		c.fault("xid", "gpu-0", "fatal").requireFailure(t, "not a number")
		c.fault("health", "npu-0", "poor").requireFailure(t, "critical|major|minor|ok")
	})
}

func TestXIDs(t *testing.T) {
	t.Parallel()
	options := briskLab("h100-80:3")
	options.NoDriver = true
	options.DriverConfig = configWithRules(t, `
- {match: {chips: [gpu-1]}, ignoredXIDs: [95]}
- {match: {chips: [gpu-2]}, unhealthyEffect: NoExecute}`)
	c := startCluster(t, options)
	node := c.Node()
	// This driver gives no verdict, so an XID ends only in the way under test.
	require.NoError(t, node.UnloadDriver("nvidia"))
	require.NoError(t, node.LoadDriver("nvidia", "550.54.15"))
	c.startComponent(lab.Driver)
	raise := func(t *testing.T, chip string, xids ...uint64) {
		for _, xid := range xids {
			require.NoError(t, node.RaiseXID(chip, xid, sim.RecoveryNone))
		}
	}

	// A taint names the first XID that counts, so the earlier ones did not.
	c.run("those of applications and ignored ones do not count", func(t *testing.T, c *cluster) {
		raise(t, "gpu-0", 13, 31, 43, 45, 68, 109, 63, 94, 95, 79)
		raise(t, "gpu-1", 13, 31, 43, 45, 68, 109, 63, 94, 95, 79)
		c.awaitUnhealthy(map[string]string{"gpu-0": "xid-95", "gpu-1": "xid-79"})
	})

	c.run("kerf clear", func(t *testing.T, c *cluster) {
		require.Contains(t, c.kerf("clear", "gpu-0").requireSuccess(t), "Forgot the XID of gpu-0")
		c.awaitChipsWithTaints("gpu-1 xid-79")
	})

	c.run("a pause ends none, and a reset its own", func(t *testing.T, c *cluster) {
		raise(t, "gpu-0", 48)
		c.awaitChipsWithTaints("gpu-0 xid-48", "gpu-1 xid-79")
		c.kerf("pause").requireSuccess(t)
		c.awaitWithheld("unavailable", func(device) bool { return true })
		c.awaitUnhealthy(map[string]string{"gpu-0": "xid-48", "gpu-1": "xid-79"})
		require.NoError(t, node.Reset("gpu-0"))
		c.kerf("resume").requireSuccess(t)
		c.awaitChipsWithTaints("gpu-1 xid-79")
	})

	c.run("NoExecute evicts", func(t *testing.T, c *cluster) {
		for pod, chip := range map[string]string{"stays": "gpu-0", "goes": "gpu-2"} {
			c.createClaimOn(pod, c.device(chip))
			c.createPod(pod, pod)
			c.probe(pod)
		}
		raise(t, "gpu-0", 79)
		c.awaitChipsWithTaints("gpu-0 xid-79", "gpu-1 xid-79")
		raise(t, "gpu-2", 79)
		c.eventually(func(collect *assert.CollectT) {
			_, err := c.Client().CoreV1().Pods(namespace).Get(t.Context(), "goes", metav1.GetOptions{})
			require.True(collect, apierrors.IsNotFound(err), "the pod is still there (%v)", err)
		})
		require.Nil(t, c.pod("stays").DeletionTimestamp)
		c.stop("stays")
	})
}
