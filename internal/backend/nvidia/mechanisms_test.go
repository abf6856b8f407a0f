package nvidia

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

func TestChoiceOfMechanisms(t *testing.T) {
	const (
		cgroupV2, smi = "sys/fs/cgroup/cgroup.controllers", "usr/bin/nvidia-smi"
		control, hami = "usr/bin/nvidia-cuda-mps-control", "opt/libvgpu.so"
	)
	for name, c := range map[string]struct {
		driver, capability, profile, without string
		mpsOff                               bool
		allowed                              []v1alpha1.Mechanism
		memory, compute                      v1alpha1.Mechanism
	}{
		"all there":          {memory: "cgroup", compute: "mps"},
		"older driver":       {driver: "610.99.0", memory: "hami-core", compute: "mps"},
		"cgroup v1":          {without: cgroupV2, memory: "hami-core", compute: "mps"},
		"no nvidia-smi":      {without: smi, memory: "hami-core", compute: "mps"},
		"only MPS":           {driver: "580.0.0", without: hami, memory: "mps", compute: "mps"},
		"MPS off":            {mpsOff: true, memory: "cgroup", compute: "hami-core"},
		"no control program": {without: control, memory: "cgroup", compute: "hami-core"},
		"Pascal":             {driver: "580.0.0", capability: "6.1.0", without: hami, memory: "none", compute: "none"},
		"MIG":                {profile: "1g.10gb", memory: "hami-core", compute: "mps"},
		"MIG with MPS off":   {profile: "1g.10gb", mpsOff: true, memory: "hami-core", compute: "none"},
		"restricted":         {allowed: []v1alpha1.Mechanism{"cgroup"}, memory: "cgroup", compute: "none"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			for _, file := range []string{cgroupV2, smi, control, hami} {
				if path := filepath.Join(root, file); file != c.without {
					require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
					require.NoError(t, os.WriteFile(path, nil, 0o644))
				}
			}
			host := device.Host{Root: root, DriverRoot: "/", Sys: filepath.Join(root, "sys"), HasService: !c.mpsOff}
			dev := device.AllocatableDevice{PartitionSpec: device.PartitionSpec{Profile: c.profile}, Attributes: device.Attributes{
				"driverVersion": version(cmp.Or(c.driver, "615.0.0")), "cudaComputeCapability": version(cmp.Or(c.capability, "9.0.0")),
			}}
			want := device.Enforcement{Memory: c.memory, Compute: c.compute}
			if c.memory == "hami-core" || c.compute == "hami-core" {
				want.Library = "/" + hami
			}
			require.Equal(t, want, chooseEnforcement(host, dev, v1alpha1.Shares{Mechanisms: c.allowed, HAMiCore: "/" + hami}))
		})
	}
}
