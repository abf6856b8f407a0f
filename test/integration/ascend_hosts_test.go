package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/ascend"
)

func TestNPUsInVirtualMachines(t *testing.T) {
	t.Parallel()
	for hardware, want := range map[string]string{
		"910b3:host=vm":                   "1xnpu=64Gi",
		"910b3:host=vm:driver=old":        "1xnpu=64Gi",
		"910c:host=vm:policy=independent": "2xnpu=64Gi 1xnpu-pair=128Gi",
		"310p3:guest=vir02":               "1xnpu=5381Mi",
	} {
		t.Run(hardware, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, hardware)
			require.Equal(t, want, census(r))
			require.Contains(t, strings.Join(r.Inventory.Cards[0].Notes, " "), "virtual machine")
			require.Contains(t, r.Nodes(r.Prepare(r.Claim("a", "npu-0"))...), "/dev/davinci0")
		})
	}

	t.Run("a 310P that is passed through can be sliced", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t, "310p3:host=vm")
		r.Prepare(r.Claim("a", "npu-0-vnpu-vir01-0"))
		require.Len(t, r.Carved(), 1)
	})
}

func TestRefusedListingOfARealChipIsAnError(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "310p3")
	require.NoError(t, r.Inject(sim.Fault{Call: "dcmi_get_device_info", Effect: sim.Fail, Code: int(ascend.ErrNotPermitted)}))
	_, err := r.Backend.Observe(r.Ctx, r.Inventory.Cards[0].Address)
	require.ErrorContains(t, err, "privileged", "the chip may have vNPUs that Kerf cannot see")
}

func Test310BOnASoCBoard(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "testdata/310b.yaml")
	require.Equal(t, "1xnpu=11577Mi", census(r))
	require.Empty(t, attributeOf(r.Devices()[0], "resource.kubernetes.io/pciBusID"))

	ids := r.Prepare(r.Claim("a", "npu-0"))
	require.Len(t, r.Nodes(ids...), 16)
	require.Subset(t, r.Nodes(ids...), []string{"/dev/davinci0", "/dev/davinci_manager", "/dev/svm0", "/dev/ts_aisle", "/dev/hdmi"})
	files, err := filepath.Glob(filepath.Join(r.CDIDir, "*"))
	require.NoError(t, err)
	spec, err := os.ReadFile(files[0])
	require.NoError(t, err)
	require.Contains(t, string(spec), "/dev/davinci_manager_docker")
}

func TestMemoryOfA310PWhoseHBMQueryIsBusy(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "310p3")
	require.NoError(t, r.Inject(sim.Fault{Call: "dcmi_get_device_hbm_info", Effect: sim.Fail, Code: int(ascend.ErrBusy)}))
	require.Equal(t, r.Slices(), r.Twin().Slices())
}

func TestBusy910ANeverReportsItsDDR(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910a")
	require.NoError(t, r.Inject(sim.Fault{Call: "dcmi_get_device_hbm_info", Effect: sim.Fail, Code: int(ascend.ErrBusy)}))
	_, err := r.Backend.Describe(r.Ctx, r.Inventory.Cards[0].Address, r.Config)
	require.ErrorContains(t, err, "read the memory of npu-0")
}

func TestOnly910AsOnAServerBoardHaveARing(t *testing.T) {
	t.Parallel()
	const ring resourceapi.QualifiedName = "hccsGroup"
	require.Contains(t, rig.New(t, "910a:2").Devices()[0].Attributes, ring)
	require.NotContains(t, rig.New(t, "910a:2:hccs=off").Devices()[0].Attributes, ring)
}

// Huawei's exporter goes by ASCEND_VISIBLE_DEVICES wherever a container has it,
// and otherwise by the container's device nodes.
func TestVisibleDevicesIsSetOnlyAgainstHuaweisRuntime(t *testing.T) {
	t.Parallel()
	void := []string{"ASCEND_VISIBLE_DEVICES=void"}
	r := rig.New(t, "910b3:2:runtime=none")
	for name, want := range map[string][]string{quarter: void, "npu-1": nil} {
		container, err := r.Container(r.Prepare(r.Claim(name, name))...)
		require.NoError(t, err)
		require.ElementsMatch(t, want, container.Process.Env, name)
	}
}

func TestClaimEndsAfterItsCardWasRenumbered(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "310p3:2")
	claim := r.Claim("a", "npu-1-vnpu-vir01-0")
	r.Prepare(claim)

	require.NoError(t, r.RemoveDMIDecode())
	restarted := r.Twin()
	require.NotEqual(t, r.Inventory.Cards[1].ID, restarted.Inventory.Cards[1].ID)
	restarted.Unprepare(claim)
	restarted.RequireClean()
}

func TestFormerCardIDNeverLeadsToAnotherChip(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "310p3:2")
	former := r.Inventory.Cards[1].Address
	r.Prepare(r.Claim("a", "npu-1"))
	// The chip has been replaced by another with its physical id.
	note := filepath.Join(r.Host.PluginDir, former.ID+".json")
	require.FileExists(t, note)
	require.NoError(t, os.WriteFile(note, []byte(`{"physical": 1, "uuid": "another"}`), 0o600))
	require.NoError(t, r.RemoveDMIDecode())
	_, err := r.Twin().Backend.Observe(r.Ctx, former)
	require.ErrorContains(t, err, "bad device id")
}

func TestDestroyedVNPUsLeaveTheHostsFile(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3:2:caller=container")
	file := filepath.Join(r.Root(), ascend.RecordPath)
	listed, unlisted := r.Claim("listed", quarter), r.Claim("unlisted", half)
	r.Prepare(listed)
	r.Prepare(unlisted)
	require.NoFileExists(t, file)

	// A Kerf that had the host's file mounted made the first, and then npu-smi replaced the file.
	require.NoError(t, r.RecordOnHost("npu-0", 100))
	byHand, err := r.Carve("npu-1", "vir05_1c_16g", -1)
	require.NoError(t, err)
	r.Unprepare(listed)
	r.Unprepare(unlisted)

	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, `vnpu_config_recover:enable
[vnpu-config start]
1:116:npu-smi set -t create-vnpu -i 6 -c 0 -f vir05_1c_16g -v 116
[vnpu-config end]
`, string(text))
	require.NoError(t, r.Reboot())
	require.NoError(t, r.Replay())
	require.Len(t, r.Carved(), 1)
	require.Equal(t, byHand.ID, r.Carved()[0].ID)
}

func TestVNPUIsMadeAgainWithoutAReplay(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3:caller=container")
	r.Prepare(r.Claim("a", quarter))
	require.NoError(t, r.Reboot())
	require.NoError(t, r.Replay())
	require.Empty(t, r.Carved())
	r.Reconcile()
	require.Len(t, r.Carved(), 1)
	require.Equal(t, 100, r.Carved()[0].ID)
}

func TestNoContainerStartsWithoutTheAscendDriver(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	card := r.Inventory.Cards[0]
	_, dev, _ := r.Inventory.Find("npu-0")
	chip := device.Partition{PartitionSpec: dev.PartitionSpec, Card: card.Address}
	before, err := r.Backend.Edits(r.Ctx, chip)
	require.NoError(t, err)

	require.NoError(t, r.HideLibrary("ascend"))
	_, err = r.Backend.Edits(r.Ctx, chip)
	require.ErrorContains(t, err, "there is no libdcmi.so")

	require.NoError(t, r.Reveal())
	after, err := r.Backend.Edits(r.Ctx, chip)
	require.NoError(t, err)
	require.Equal(t, before, after)
}
