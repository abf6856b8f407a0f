package sim_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

func TestBadHardware(t *testing.T) {
	for hardware, message := range map[string]string{
		"":                "a100-40, a100-80",
		"h100":            `unknown model "h100"`,
		"h100-80:0":       "not a positive number",
		"h100-80:two":     "like h100-80:2",
		"h100-80:2:mig=1": "choose mig=on or mig=off",
		"l4:mig=on":       "it has no MIG",
		"l4:20,a30:13":    "at most 32 GPUs",
		"./missing.yaml":  "no such file",
	} {
		dir := t.TempDir()
		_, err := sim.New(dir, hardware, libDir(t))
		require.ErrorContains(t, err, message, hardware)
		assert.NoDirExists(t, filepath.Join(dir, "root"))
	}
	_, err := sim.New(t.TempDir(), "l4", t.TempDir())
	require.ErrorContains(t, err, "make build")
	_, err = sim.New(filepath.Dir(newNode(t, "none").Root()), "l4", libDir(t))
	require.ErrorContains(t, err, "already exists")
}

func TestModelFile(t *testing.T) {
	a30, err := os.ReadFile("models/a30.yaml")
	require.NoError(t, err)
	edited := func(from, to string) string {
		path := filepath.Join(t.TempDir(), "model.yaml")
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(a30), from, to, 1)), 0o644))
		return path
	}

	node := newNode(t, edited("1g.6gb,", "1g.7gb,")+":2")
	assert.Equal(t, 14, carve(t, node, "gpu-1", "1g.7gb", 3).ComputeUnits)

	for _, bad := range []struct{ from, to, message string }{
		{"vendor: nvidia", "vendor: acme", `unknown vendor "acme"`},
		{"ofa:", "ofas:", `unknown field "ofas"`},
		{"ampere", "amber", "unknown architecture"},
		{"index: 0", "index: 1", "stands for a 2g profile"},
		{"id: 21", "id: 14", "same name, index or id"},
		{"size: 1", "size: 0", "are required"},
	} {
		_, err := sim.New(t.TempDir(), edited(bad.from, bad.to), libDir(t))
		require.ErrorContains(t, err, bad.message)
	}
}

func TestNodeWithoutAccelerators(t *testing.T) {
	node := newNode(t, "none")
	assert.Equal(t, []sim.Partition{}, partitions(t, node))
	assert.NotContains(t, readFile(t, node, "proc/devices"), "nvidia")
	require.NoError(t, node.Reboot())
	_, err := node.Carve("gpu-0", "1g.10gb", 0)
	require.ErrorContains(t, err, "unknown chip")
}

func TestEveryPlacementOfEveryModel(t *testing.T) {
	devices := map[string]int{
		"a30": 13, "a100-40": 25, "a100-80": 25, "h100-80": 25, "h100-94": 25, "gh200": 25,
		"h200": 25, "b200": 25, "gb200": 25, "rtx-pro-6000": 30, "l4": 0,
	}
	for name, want := range devices {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, sim.Models(), name)
			data, err := os.ReadFile(filepath.Join("models", name+".yaml"))
			require.NoError(t, err)
			model, err := nvidia.ParseModel(data)
			require.NoError(t, err)
			assert.NotEmpty(t, model.Assumed)

			node, carved := newNode(t, name), 0
			for _, profile := range model.Profiles {
				for _, start := range profile.Starts {
					partition := carve(t, node, "gpu-0", profile.Name, start)
					assert.Equal(t, profile.SM, partition.ComputeUnits)
					require.NoError(t, node.Destroy("gpu-0", partition.ID))
					carved++
				}
			}
			assert.Equal(t, want, carved)
		})
	}
}

func TestLayoutRules(t *testing.T) {
	type cut struct {
		profile string
		start   int
	}
	for _, test := range []struct {
		name, model string
		existing    []cut
		next        cut
		want        error
	}{
		{"full GPU", "h100-80", []cut{{"4g.40gb", 0}, {"2g.20gb", 4}}, cut{"1g.20gb", 6}, nil},
		{"overlap", "h100-80", []cut{{"1g.10gb", 3}}, cut{"4g.40gb", 0}, nvidia.ErrInsufficientResources},
		{"identical", "h100-80", []cut{{"1g.10gb", 3}}, cut{"1g.10gb", 3}, nvidia.ErrInsufficientResources},
		{"no such placement", "h100-80", nil, cut{"1g.10gb", 7}, nvidia.ErrInvalidArgument},
		{"no such profile", "h100-80", nil, cut{"1g.5gb", 0}, nvidia.ErrInvalidArgument},
		{"instance limit", "gb200", []cut{{"1g.23gb+me", 0}}, cut{"1g.23gb+me", 1}, nvidia.ErrInsufficientResources},
		{"second OFA", "gb200", []cut{{"4g.93gb", 0}}, cut{"1g.23gb+me", 4}, nil},
		{"one JPEG engine", "a30", []cut{{"1g.6gb+me", 0}}, cut{"2g.12gb+me", 2}, nvidia.ErrInsufficientResources},
		{"all media taken", "rtx-pro-6000", []cut{{"1g.24gb+me.all", 0}}, cut{"1g.24gb", 3}, nvidia.ErrInsufficientResources},
		{"no media needed", "rtx-pro-6000", []cut{{"1g.24gb+me.all", 0}}, cut{"1g.24gb-me", 3}, nil},
		{"no MIG", "l4", nil, cut{"1g.6gb", 0}, nvidia.ErrNotSupported},
	} {
		t.Run(test.name, func(t *testing.T) {
			node := newNode(t, test.model)
			for _, c := range test.existing {
				carve(t, node, "gpu-0", c.profile, c.start)
			}
			_, err := node.Carve("gpu-0", test.next.profile, test.next.start)
			require.ErrorIs(t, err, test.want)
			if err != nil {
				assert.Len(t, partitions(t, node), len(test.existing))
			}
		})
	}
}

func TestIDsAreReusedAndSerialsAreNot(t *testing.T) {
	node := newNode(t, "h100-80:2")
	old := carve(t, node, "gpu-0", "3g.40gb", 0)
	require.NoError(t, node.Reboot())
	remade := carve(t, node, "gpu-0", "4g.40gb", 0)
	other := carve(t, node, "gpu-1", "4g.40gb", 0)
	assert.Equal(t, []int{1, 1, 2}, []int{old.ID, remade.ID, other.ID})
	assert.Equal(t, []uint64{1, 2, 3}, []uint64{old.Serial, remade.Serial, other.Serial})
}

func TestModesAcrossReboot(t *testing.T) {
	node := newNode(t, "h100-80,a100-80,a30:mig=off")
	requireMode(t, node, "gpu-0", false, false)
	requireMode(t, node, "gpu-1", true, true)

	carve(t, node, "gpu-0", "1g.10gb", 0)
	carve(t, node, "gpu-1", "1g.10gb", 0)
	require.ErrorIs(t, node.SetMIGMode("gpu-0", false), nvidia.ErrInUse)
	requireMode(t, node, "gpu-0", true, true)

	_, err := node.Carve("gpu-2", "1g.6gb", 0)
	require.ErrorIs(t, err, nvidia.ErrResetRequired)
	requireMode(t, node, "gpu-2", false, false)
	require.NoError(t, node.SetMIGMode("gpu-2", true))
	requireMode(t, node, "gpu-2", false, true)

	const bootID = "proc/sys/kernel/random/boot_id"
	before := readFile(t, node, bootID)
	require.NoError(t, node.Reboot())
	assert.NotEqual(t, before, readFile(t, node, bootID))
	assert.Empty(t, partitions(t, node))
	requireMode(t, node, "gpu-0", false, false)
	requireMode(t, node, "gpu-1", true, true)
	requireMode(t, node, "gpu-2", true, true)
}

func TestCapabilityFiles(t *testing.T) {
	node := newNode(t, "h100-80:2")
	partition := carve(t, node, "gpu-1", "3g.40gb", 4)
	assert.Equal(t, []string{"/dev/nvidia1", "/dev/nvidia-caps/nvidia-cap147", "/dev/nvidia-caps/nvidia-cap148"}, partition.DeviceNodes)

	const dir = "proc/driver/nvidia/capabilities/gpu1/mig/gi1"
	assert.Contains(t, readFile(t, node, dir+"/access"), "DeviceFileMinor: 147\n")
	assert.Contains(t, readFile(t, node, dir+"/ci0/access"), "DeviceFileMinor: 148\n")
	assert.Contains(t, readFile(t, node, "proc/driver/nvidia-caps/mig-minors"), "\ngpu1/gi1/ci0/access 148\n")
	assert.NoFileExists(t, filepath.Join(node.Root(), partition.DeviceNodes[1]))

	require.NoError(t, node.Destroy("gpu-1", partition.ID))
	assert.NoDirExists(t, filepath.Join(node.Root(), dir))
	require.ErrorIs(t, node.Destroy("gpu-1", partition.ID), nvidia.ErrNotFound)
}

func TestDeviceNodes(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("device nodes need root")
	}
	node := newNode(t, "l4:2")
	for _, name := range []string{"nvidia0", "nvidia1", "nvidiactl", "nvidia-uvm"} {
		info, err := os.Stat(filepath.Join(node.Root(), "dev", name))
		require.NoError(t, err)
		assert.Equal(t, os.ModeDevice|os.ModeCharDevice|0o666, info.Mode())
	}
}
