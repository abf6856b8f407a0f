package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// cachedA30 is a scene with one A30, whose slices are as an informer would have them.
func cachedA30(version string) scene {
	s := clustertest.New().AddA30("gpu-0")
	for _, slice := range s.Slices {
		slice.ResourceVersion = version
		snapshot.Trim(slice)
	}
	return s
}

func selectorOf(expression string) resourceapi.DeviceSelector {
	return resourceapi.DeviceSelector{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}
}

func selected(t *testing.T, c *cluster.Cluster, selector resourceapi.DeviceSelector) (string, error) {
	alternative := cluster.Alternative{DeviceClassName: clustertest.MIG, Selectors: []resourceapi.DeviceSelector{selector}}
	devices, err := c.Select(t.Context(), c.Nodes[0].Devices, alternative)
	var names []string
	for _, d := range devices {
		names = append(names, d.Name)
	}
	return strings.Join(names, " "), err
}

func TestSelectionFollowsTheSlices(t *testing.T) {
	c := cachedA30("1").Cluster()
	requireSelected := func(want string) {
		got, err := selected(t, c, clustertest.Selector("profile", "2g.12gb"))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	requireSelected("gpu-0-2g-0 gpu-0-2g-2")
	c = cluster.Rebuild(c, &cachedA30("1").Snapshot)
	requireSelected("gpu-0-2g-0 gpu-0-2g-2")

	changed := cachedA30("2")
	devices := changed.Slices[1].Spec.Devices
	devices[len(devices)-1].Attributes = devices[1].Attributes
	c = cluster.Rebuild(c, &changed.Snapshot)
	requireSelected("gpu-0-2g-0")
}

func TestSelectorsKeepTheirOwnResults(t *testing.T) {
	c := cachedA30("1").Cluster()
	for i := range 200 { // more than a node keeps
		expression := fmt.Sprintf(`device.capacity[%q].memory.isGreaterThan(quantity("%dMi"))`, clustertest.GPUDriver, 100*i)
		got, err := selected(t, c, selectorOf(expression))
		require.NoError(t, err)
		require.Equal(t, 100*i < 6<<10, strings.Contains(got, "1g"), expression)
		require.Equal(t, 100*i < 12<<10, strings.Contains(got, "2g"), expression)
	}
}

func TestFailingSelectorFailsEachTime(t *testing.T) {
	c := cachedA30("1").Cluster()
	for range 2 {
		_, err := selected(t, c, selectorOf(`device.attributes["x"].colour == "red"`))
		require.ErrorContains(t, err, "no such key")
	}
}
