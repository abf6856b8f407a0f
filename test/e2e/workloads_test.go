package e2e

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/lab/probe"
)

func selecting(expression string) []resourceapi.DeviceSelector {
	return []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}}
}

func withProfile(profile string) []resourceapi.DeviceSelector {
	return selecting(fmt.Sprintf("device.attributes[%q].profile == %q", gpuDriver, profile))
}

func request(name, class string, count int64, selectors ...resourceapi.DeviceSelector) resourceapi.DeviceRequest {
	return resourceapi.DeviceRequest{
		Name:    name,
		Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: class, Count: count, Selectors: selectors},
	}
}

func gpuRequest() resourceapi.DeviceRequest { return request("gpu", lab.GPUClass, 1) }

func migRequest(profile string) resourceapi.DeviceRequest {
	return request("mig", lab.MIGClass, 1, withProfile(profile)...)
}

func (c *cluster) createClaim(name string, requests ...resourceapi.DeviceRequest) *resourceapi.ResourceClaim {
	c.t.Helper()
	claim, err := c.Client().ResourceV1().ResourceClaims(namespace).Create(c.t.Context(), &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: requests}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return claim
}

// createClaimOn allocates a claim in the scheduler's place, since no selector can name a device.
func (c *cluster) createClaimOn(name string, d device) {
	c.t.Helper()
	req := gpuRequest()
	if d.profile() != "" {
		req = migRequest(d.profile())
	}
	c.allocate(c.createClaim(name, req), d)
}

// allocate gives a claim of one request a device.
func (c *cluster) allocate(claim *resourceapi.ResourceClaim, d device) {
	c.t.Helper()
	claims, req := c.Client().ResourceV1().ResourceClaims(claim.Namespace), claim.Spec.Devices.Requests[0]
	claim.Finalizers = []string{resourceapi.Finalizer}
	claim, err := claims.Update(c.t.Context(), claim, metav1.UpdateOptions{})
	require.NoError(c.t, err)
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
		Results: []resourceapi.DeviceRequestAllocationResult{{Request: req.Name, Driver: gpuDriver, Pool: lab.NodeName, Device: d.Name}},
	}}
	// Kerf may write the status only of claims that are tied to its node.
	claim.Status.Allocation.NodeSelector = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{lab.NodeName}},
		},
	}}}
	// Or the scheduler tries to add it, to an allocation that is immutable.
	claim.Status.Allocation.AllocationTimestamp = new(metav1.Now())
	_, err = claims.UpdateStatus(c.t.Context(), claim, metav1.UpdateOptions{})
	require.NoError(c.t, err)
}

// allocated returns the devices of a claim, in the order of its requests.
func (c *cluster) allocated(claimName string) []device {
	c.t.Helper()
	claim, err := c.Client().ResourceV1().ResourceClaims(namespace).Get(c.t.Context(), claimName, metav1.GetOptions{})
	require.NoError(c.t, err)
	require.NotNil(c.t, claim.Status.Allocation, "claim %s is not allocated", claimName)
	var devices []device
	for _, result := range claim.Status.Allocation.Devices.Results {
		devices = append(devices, c.device(result.Device))
	}
	return devices
}

// createPod creates a pod on a claim. It has a probe container for each of the
// named requests, under that name, or else one that gets the whole claim.
func (c *cluster) createPod(name, claim string, requests ...string) {
	c.t.Helper()
	c.submit(probePod(name, claim, requests...))
}

func probePod(name, claim string, requests ...string) *corev1.Pod {
	container := func(name, request string) corev1.Container {
		return corev1.Container{
			Name:      name,
			Image:     lab.ProbeImage,
			Resources: corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "claim", Request: request}}},
		}
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{{Name: "claim", ResourceClaimName: &claim}}},
	}
	for _, request := range requests {
		pod.Spec.Containers = append(pod.Spec.Containers, container(request, request))
	}
	if len(requests) == 0 {
		pod.Spec.Containers = []corev1.Container{container("probe", "")}
	}
	return pod
}

func (c *cluster) submit(pod *corev1.Pod) {
	c.t.Helper()
	_, err := c.Client().CoreV1().Pods(namespace).Create(c.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// start runs a pod on a new claim of the same name, and returns what it sees.
func (c *cluster) start(name string, requests ...resourceapi.DeviceRequest) probe.Report {
	c.t.Helper()
	c.createClaim(name, requests...)
	c.createPod(name, name)
	return c.probe(name)
}

// probe waits for a pod's only container to run, and returns what it sees.
func (c *cluster) probe(pod string) probe.Report {
	c.t.Helper()
	return c.probeContainer(pod, "")
}

func (c *cluster) probeContainer(name, container string) (report probe.Report) {
	c.t.Helper()
	pods := c.Client().CoreV1().Pods(namespace)
	c.eventually(func(t *assert.CollectT) {
		pod, err := pods.Get(c.t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, corev1.PodRunning, pod.Status.Phase, "pod %s: %+v", name, pod.Status)
		log, err := pods.GetLogs(name, &corev1.PodLogOptions{Container: container}).DoRaw(c.t.Context())
		require.NoError(t, err)
		report, err = probe.Parse(string(log))
		require.NoError(t, err, "pod %s printed: %s", name, log)
	})
	return report
}

func (c *cluster) pod(name string) *corev1.Pod {
	c.t.Helper()
	pod, err := c.Client().CoreV1().Pods(namespace).Get(c.t.Context(), name, metav1.GetOptions{})
	require.NoError(c.t, err)
	return pod
}

// deletePods deletes pods gracefully and waits until they are gone.
func (c *cluster) deletePods(names ...string) {
	c.t.Helper()
	pods := c.Client().CoreV1().Pods(namespace)
	for _, name := range names {
		require.NoError(c.t, pods.Delete(c.t.Context(), name, metav1.DeleteOptions{}))
	}
	c.eventually(func(t *assert.CollectT) {
		for _, name := range names {
			_, err := pods.Get(c.t.Context(), name, metav1.GetOptions{})
			require.True(t, apierrors.IsNotFound(err), "pod %s is still there (%v)", name, err)
		}
	})
}

func (c *cluster) deleteClaims(names ...string) {
	c.t.Helper()
	claims := c.Client().ResourceV1().ResourceClaims(namespace)
	for _, name := range names {
		require.NoError(c.t, claims.Delete(c.t.Context(), name, metav1.DeleteOptions{}))
	}
	c.eventually(func(t *assert.CollectT) {
		for _, name := range names {
			_, err := claims.Get(c.t.Context(), name, metav1.GetOptions{})
			require.True(t, apierrors.IsNotFound(err), "claim %s is still there (%v)", name, err)
		}
	})
}

// stop undoes start.
func (c *cluster) stop(names ...string) {
	c.t.Helper()
	c.deletePods(names...)
	c.deleteClaims(names...)
}
