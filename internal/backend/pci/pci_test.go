package pci

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/dynamic-resource-allocation/deviceattribute"
)

func TestAttributesThatTheMachineLacksAreLeftOut(t *testing.T) {
	sys, busID := t.TempDir(), BusID(0, 0x1b, 0, 0)
	require.Equal(t, "0000:1b:00.0", busID)
	require.Len(t, Attributes(sys, busID), 1, "only the bus id needs no sysfs")

	dir := filepath.Join("devices/pci0000:17/0000:17:01.0", busID)
	require.NoError(t, os.MkdirAll(filepath.Join(sys, dir), 0o755))
	require.NoError(t, os.MkdirAll(filepath.Join(sys, "bus/pci/devices"), 0o755))
	require.NoError(t, os.Symlink("../../../"+dir, filepath.Join(sys, "bus/pci/devices", busID)))
	for numaNode, count := range map[string]int{"-1\n": 2, "1\n": 3} {
		require.NoError(t, os.WriteFile(filepath.Join(sys, dir, "numa_node"), []byte(numaNode), 0o644))
		attributes := Attributes(sys, busID)
		require.Len(t, attributes, count)
		require.Equal(t, "pci0000:17", *attributes[deviceattribute.StandardDeviceAttributePCIeRoot].StringValue)
	}
}
