package sim_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/ascend"
)

func TestAscendHardware(t *testing.T) {
	require.Equal(t, []string{"gpu-0", "npu-0", "npu-1", "npu-5", "npu-6", "npu-7", "npu-8", "npu-9"},
		newNode(t, "910c,l4,310p3-duo:3:first=5,310").Chips())

	for hardware, message := range map[string]string{
		"910b3:mig=on":                       "choose from first=N",
		"910b3:mode=smp":                     "does not have it",
		"910b4:names=32g":                    "does not have it",
		"910b3:2,910a:first=1":               "from 2 up",
		"910c:first=63":                      "at most 64 NPUs",
		"910c:policy=independent:driver=old": "no die policy",
	} {
		_, err := sim.New(t.TempDir(), hardware, libDir(t))
		require.ErrorContains(t, err, message, hardware)
	}
}

func TestEveryTemplateOfEveryModel(t *testing.T) {
	for hardware, want := range map[string]int{
		"310": 0, "310p3": 7, "310p3-48": 7, "310p3-duo": 7, "910a": 4, "910a-32": 4, "910b2": 2, "910b3": 2, "910b4": 4,
		"910b4-1": 2, "910b4-1:names=32g": 4, "910c:policy=independent": 2, "910c-24:policy=independent": 2,
	} {
		node := newNode(t, hardware)
		templates, err := node.Templates("npu-0")
		require.NoError(t, err)
		require.Len(t, templates, want, hardware)
		for _, template := range templates {
			p := carve(t, node, "npu-0", template, 0)
			cores, err := strconv.Atoi(template[len("vir"):][:2])
			require.NoError(t, err)
			require.Equal(t, sim.Partition{
				Chip: "npu-0", Profile: template, ID: 100, ComputeUnits: cores, Serial: p.Serial, DeviceNodes: []string{"/dev/davinci100"},
			}, p)
			require.NoError(t, node.Destroy("npu-0", p.ID))
		}
	}
}

func TestVNPURules(t *testing.T) {
	// A layout lists TEMPLATE[@GROUP]. All but the last must succeed.
	for _, test := range []struct {
		name, hardware, layout string
		want                   error
	}{
		{"a full 310P", "310p3", "vir02_1c" + strings.Repeat(" vir01", 6), nil},
		{"seven AI CPUs", "310p3", strings.Repeat("vir01 ", 8), ascend.ErrBadParameter},
		{"two vir04", "310p3", "vir04 vir04", ascend.ErrBadParameter},
		{"media engines", "310p3", "vir04_4c_dvpp vir01", ascend.ErrBadParameter},
		{"a vir01 in each group", "310p3", "vir01@0 vir01@1 vir01@2 vir01@3 vir02_1c", ascend.ErrBadParameter},
		{"four cores beside three groups", "310p3", "vir01@0 vir01@1 vir01@2 vir04_3c", ascend.ErrBadParameter},
		{"four cores beside any two groups", "310p3", "vir01@1 vir01@2 vir04_3c@0", nil},
		{"a taken group", "310p3", "vir02@1 vir01@1", ascend.ErrBadParameter},
		{"a third vir01 in a group", "310p3", "vir01@2 vir01@2 vir01@2", ascend.ErrBadParameter},
		{"no such group", "310p3", "vir01@4", ascend.ErrBadParameter},
		{"a group off a 310P", "910b3", "vir05_1c_16g@1", ascend.ErrBadParameter},
		{"30 cores", "910a", "vir16 vir08 vir04 vir02", nil},
		{"not 32", "910a", "vir16 vir16", ascend.ErrBadParameter},
		{"only cores count", "910a-32", strings.Repeat("vir02 ", 16), nil},
		{"mixed sizes", "910b3", "vir05_1c_16g vir10_3c_32g vir05_1c_16g", nil},
		{"the seventh AI CPU", "910b4", "vir10_4c_16g_m vir10_3c_16g_nm", nil},
		{"all media taken", "910b4", "vir10_4c_16g_m vir05_1c_8g", ascend.ErrBadParameter},
		{"the other names", "910b4-1:names=32g", "vir05_1c_8g vir05_1c_16g", ascend.ErrBadParameter},
		{"no templates", "310", "vir01", ascend.ErrNotSupported},
		{"SMP", "910a:mode=smp", "vir02", ascend.ErrNotSupported},
		{"dies together", "910c", "vir05_1c_16g", ascend.ErrNotSupported},
		{"a 910B in a virtual machine", "910b3:host=vm", "vir05_1c_16g", ascend.ErrNotPermitted},
		{"a 310P in a virtual machine", "310p3:host=vm", "vir01", nil},
		{"a vNPU of a vNPU", "310p3:guest=vir04", "vir01", ascend.ErrNotPermitted},
		{"VM mode", "910b3:mode=vm", "vir05_1c_16g", ascend.ErrNotPermitted},
	} {
		t.Run(test.name, func(t *testing.T) {
			node := newNode(t, test.hardware)
			var err error
			for cut := range strings.FieldsSeq(test.layout) {
				require.NoError(t, err)
				template, group, named := strings.Cut(cut, "@")
				start := -1
				if named {
					start = int(group[0] - '0')
				}
				_, err = node.Carve("npu-0", template, start)
			}
			require.ErrorIs(t, err, test.want)
		})
	}
}

func TestDuoCardIsNeverHalfSliced(t *testing.T) {
	node := newNode(t, "310p3-duo:4")
	require.NoError(t, node.SetHeld("npu-0", true))
	_, err := node.Carve("npu-1", "vir01", -1)
	require.ErrorIs(t, err, ascend.ErrBusy)
	carve(t, node, "npu-2", "vir01", -1)
	require.ErrorIs(t, node.SetHeld("npu-3", true), ascend.ErrBusy)
}

func TestVNPUComesAndGoesWithItsNode(t *testing.T) {
	node := newNode(t, "910b3:first=1")
	p := carve(t, node, "npu-1", "vir05_1c_16g", -1)
	path := filepath.Join(node.Root(), "dev/vdavinci116")
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.NotZero(t, info.Mode()&os.ModeCharDevice)
	if _, err := os.Readlink(path); err != nil {
		var stat syscall.Stat_t
		require.NoError(t, syscall.Stat(path, &stat))
		require.Equal(t, []uint32{0o660, 1000, 1000}, []uint32{stat.Mode & 0o777, stat.Uid, stat.Gid})
	}

	require.NoError(t, node.SetBusy("npu-1", p.ID, true))
	require.ErrorIs(t, node.Destroy("npu-1", p.ID), ascend.ErrBadParameter)
	require.NoError(t, node.SetBusy("npu-1", p.ID, false))
	require.NoError(t, node.Destroy("npu-1", p.ID))
	require.NoFileExists(t, path)
}

func TestReplayAfterReboot(t *testing.T) {
	node := newNode(t, "310p3")
	destroyed := carve(t, node, "npu-0", "vir01", 0)
	carve(t, node, "npu-0", "vir02", 1)
	kept := carve(t, node, "npu-0", "vir02_1c", 3)
	require.NoError(t, node.Destroy("npu-0", destroyed.ID))
	require.NoError(t, node.Reboot())
	require.Empty(t, partitions(t, node))
	require.NoFileExists(t, filepath.Join(node.Root(), "dev/vdavinci102"))

	// This takes the group of the vir02 before the replay comes.
	early := carve(t, node, "npu-0", "vir01", 1)
	require.NoError(t, node.Replay())
	kept.Serial = early.Serial + 1
	require.Equal(t, []sim.Partition{early, kept}, partitions(t, node))
}

func TestNPUSMIReplacesTheHostsFile(t *testing.T) {
	node := newNode(t, "310p3")
	path := filepath.Join(node.Root(), ascend.RecordPath)
	first := carve(t, node, "npu-0", "vir01", 0)
	// A hard link keeps to the old file, as a bind mount does.
	mounted := path + ".mounted"
	require.NoError(t, os.Link(path, mounted))
	carve(t, node, "npu-0", "vir02", 1)
	require.NoError(t, node.Destroy("npu-0", first.ID))

	for file, line := range map[string]string{
		mounted: "0:100:npu-smi set -t create-vnpu -i 4 -c 0 -f vir01 -v 100 -g 0",
		path:    "0:101:npu-smi set -t create-vnpu -i 4 -c 0 -f vir02 -v 101 -g 1",
	} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		require.Equal(t, "vnpu_config_recover:enable\n[vnpu-config start]\n"+line+"\n[vnpu-config end]\n", string(text))
	}
}

func TestVNPUThatCannotBeRecordedIsUndone(t *testing.T) {
	node := newNode(t, "910b3")
	require.NoError(t, os.Mkdir(filepath.Join(node.Root(), ascend.RecordPath), 0o755))
	_, err := node.Carve("npu-0", "vir05_1c_16g", -1)
	require.ErrorIs(t, err, ascend.ErrFileFailed)
	require.Empty(t, partitions(t, node))
}
