package e2e

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// publishedDevices is devices for a check that is repeated.
func (c *cluster) publishedDevices(t require.TestingT) (devices []device) {
	list, err := c.Client().ResourceV1().ResourceSlices().List(c.t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, slice := range list.Items {
		for _, d := range slice.Spec.Devices {
			devices = append(devices, device{d})
		}
	}
	return devices
}

// taint returns the zero value if the device has none with this key.
func (d device) taint(key string) resourceapi.DeviceTaint {
	if i := slices.IndexFunc(d.Taints, func(t resourceapi.DeviceTaint) bool { return t.Key == key }); i >= 0 {
		return d.Taints[i]
	}
	return resourceapi.DeviceTaint{}
}

// awaitTaintValues waits until every device has the value that want gives it,
// where "" stands for no taint.
func (c *cluster) awaitTaintValues(key string, want func(device) string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		c.chipsWithTaints(t)
		for _, d := range c.publishedDevices(t) {
			require.Equal(t, want(d), d.taint(key).Value, "%s of %s", key, d.Name)
		}
	})
}

// awaitUnhealthy waits until all devices of these chips have the fault, and no other has any.
func (c *cluster) awaitUnhealthy(faultByChip map[string]string) {
	c.t.Helper()
	c.awaitTaintValues(v1alpha1.TaintUnhealthy, func(d device) string { return faultByChip[d.chip()] })
}

// awaitWithheld waits until the chosen devices, and no other, are withheld for this cause.
func (c *cluster) awaitWithheld(cause string, chosen func(device) bool) {
	c.t.Helper()
	require.True(c.t, slices.ContainsFunc(c.devices(), chosen), "no device is chosen")
	c.awaitTaintValues(v1alpha1.TaintWithheld, func(d device) string {
		if chosen(d) {
			return cause
		}
		return ""
	})
}

// awaitDeviceHealth waits for the status of a pod's only device, and a part of its message.
func (c *cluster) awaitDeviceHealth(name string, want corev1.ResourceHealthStatus, message string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		pod, err := c.Client().CoreV1().Pods(namespace).Get(c.t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		claims := pod.Status.ContainerStatuses[0].AllocatedResourcesStatus
		require.Len(t, claims, 1, "pod %s", name)
		require.Len(t, claims[0].Resources, 1, "pod %s", name)
		got := claims[0].Resources[0]
		require.Equal(t, want, got.Health, "pod %s", name)
		if message != "" {
			require.NotNil(t, got.Message, "pod %s", name)
			require.Contains(t, *got.Message, message)
		}
	})
}

func (c *cluster) awaitHealthy(pods ...string) {
	c.t.Helper()
	for _, pod := range pods {
		c.awaitDeviceHealth(pod, corev1.ResourceHealthStatusHealthy, "")
	}
}

// awaitWarning waits for a warning whose object's name and message match.
func (c *cluster) awaitWarning(reason, pattern string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		require.Regexp(t, pattern, strings.Join(c.warningsOfReason(t, reason), "\n"))
	})
}
