package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

// Devices of a 910B3 that fit side by side.
const (
	quarter = "npu-0-vnpu-vir05-1c-16g-0"
	half    = "npu-0-vnpu-vir10-3c-32g-0"
)

func TestEveryAscendDeviceIsCreatedAsPublished(t *testing.T) {
	t.Parallel()
	const models = "310p3-duo:first=2 910a 910b2 910b3:first=5 910b4 910b4-1:names=32g 910c 910c-24:policy=independent"
	for hardware := range strings.FieldsSeq(models) {
		t.Run(hardware, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, hardware)
			for _, dev := range r.Inventory.Cards[0].Devices {
				claim := r.Claim("each", dev.DeviceName)
				ids := r.Prepare(claim)
				want := []string{"/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc"}
				if created := r.Carved(); dev.Whole() {
					require.Empty(t, created)
					for _, chip := range dev.Chips {
						want = append(want, strings.Replace(chip, "npu-", "/dev/davinci", 1))
					}
				} else {
					require.Len(t, created, 1)
					require.Equal(t, dev.Chips[0], created[0].Chip)
					require.Equal(t, dev.Placement, created[0].Start)
					require.EqualValues(t, dev.Capacity["aiCores"], created[0].ComputeUnits)
					require.Equal(t, fmt.Sprintf("k8s.npu.huawei.com/claim=%s-%s.%d", claim.UID, dev.DeviceName, created[0].ID), ids[0])
					want = append(want, created[0].DeviceNodes...)
				}
				require.ElementsMatch(t, want, r.Nodes(ids...))
				r.Unprepare(claim)
				r.RequireClean()
			}
		})
	}
}

func TestAscendContainer(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3:2")
	for device, hccn := range map[string]bool{quarter: false, "npu-1": true} {
		container, err := r.Container(r.Prepare(r.Claim(device, device))...)
		require.NoError(t, err)
		require.Equal(t, []string{"ASCEND_VISIBLE_DEVICES=void"}, container.Process.Env)
		mounted := map[string]bool{}
		for _, mount := range container.Mounts {
			require.Equal(t, "/root"+mount.Destination, mount.Source)
			require.Contains(t, mount.Options, "ro")
			mounted[mount.Destination] = true
		}
		require.True(t, mounted["/usr/local/Ascend/driver/lib64"])
		require.Equal(t, hccn, mounted["/etc/hccn.conf"])
		for _, node := range container.Linux.Devices {
			require.EqualValues(t, 0o666, *node.FileMode)
		}
	}
}

func TestOneVNPUPerRequest(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	claim := r.Claim("a", quarter, half)
	r.Prepare(claim)
	r.Unprepare(claim)
	claim.Status.Allocation.Devices.Results[1].Request = "r0"
	_, err := r.Claims.Prepare(r.Ctx, claim)
	require.ErrorContains(t, err, "one vNPU per container")
	r.RequireClean()
}

func TestVNPUIDIsJournaledFirst(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	require.NoError(t, r.Inject(sim.Fault{Call: "dcmi_create_vdevice", Effect: sim.Hang}))
	claim := r.Claim("a", quarter)
	done := make(chan error)
	go func() {
		_, err := r.Claims.Prepare(r.Ctx, claim)
		done <- err
	}()
	awaitFault(t, r, 1)
	require.Len(t, r.Records(), 1)
	require.Contains(t, r.Records()[0], `"id":100`)
	require.NoError(t, r.ClearFaults())
	require.NoError(t, <-done)
	require.Equal(t, 100, r.Carved()[0].ID)
}

func TestTheListDecidesAfterAnError(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	for _, call := range []string{"dcmi_create_vdevice", "dcmi_set_destroy_vdevice"} {
		require.NoError(t, r.Inject(sim.Fault{Call: call, Effect: sim.FailAfter, Code: -8001}))
	}
	claim := r.Claim("a", quarter)
	r.Prepare(claim)
	require.Len(t, r.Carved(), 1)
	r.Unprepare(claim)
	r.RequireClean()
}
