package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/backend/nvidia"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

// describeAgain asks the running worker for the first card.
func describeAgain(t *testing.T, r *rig.Rig) device.Card {
	t.Helper()
	found, err := inventory.Discover(r.Ctx, r.Backend, r.Config)
	require.NoError(t, err)
	require.Empty(t, found.Problems)
	return found.Cards[0]
}

func observedMode(t *testing.T, r *rig.Rig) device.Mode {
	t.Helper()
	seen, err := r.Backend.Observe(r.Ctx, r.Inventory.Cards[0].Address)
	require.NoError(t, err)
	return seen.Mode
}

func TestComputedProfileNamesAreNVMLs(t *testing.T) {
	t.Parallel()
	for _, model := range sim.Models() {
		text, err := os.ReadFile("../sim/models/" + model + ".yaml")
		require.NoError(t, err)
		if !strings.Contains(string(text), "vendor: nvidia") || !strings.Contains(string(text), "profiles:") {
			continue
		}
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			named := rig.New(t, model+":driver=580:mig=off:names=always")
			computed := rig.New(t, model+":driver=580:mig=off")
			want, err := named.Backend.SelfTestInfo(named.Ctx, named.Inventory.Cards[0].Address)
			require.NoError(t, err)
			got, err := computed.Backend.SelfTestInfo(computed.Ctx, computed.Inventory.Cards[0].Address)
			require.NoError(t, err)
			require.Contains(t, string(want.Model), `"name":"1g.`)
			require.JSONEq(t, string(want.Model), string(got.Model))
		})
	}
}

func TestAPublishedNameOutlastsTheSwitchThatContradictsIt(t *testing.T) {
	t.Parallel()
	model, err := os.ReadFile("../sim/models/h100-80.yaml")
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "odd.yaml")
	require.NoError(t, os.WriteFile(file, []byte(strings.ReplaceAll(string(model), "1g.10gb", "1g.11gb")), 0o600))
	r := rig.New(t, file)
	claim := r.Claim("a", small)
	requireServed(t, r, r.Prepare(claim))

	restarted := r.Twin()
	require.Equal(t, r.Inventory, restarted.Inventory)
	restarted.Unprepare(claim)
	r.RequireClean()
}

func TestOldDriverWithMIGOffSaysWhatToDo(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80:driver=535")
	card := r.Inventory.Cards[0]
	require.Equal(t, []string{"gpu-0", "gpu-0-shared"}, names(r.Devices()))
	require.Regexp(t, "has MIG.*driver 550.*nvidia-smi -i "+card.ID+" -mig 1", card.Notes[0])
	require.Equal(t, nvidia.WholeMode, observedMode(t, r))

	// A pod must not get a GPU that has MIG on and no instance.
	require.NoError(t, r.SetMIGMode("gpu-0", true))
	require.Equal(t, nvidia.PartitionedMode, observedMode(t, r))
	require.Len(t, describeAgain(t, r).Devices, 27)
	r.Prepare(r.Claim("a", "gpu-0"))
	require.Equal(t, nvidia.WholeMode, observedMode(t, r))
}

func TestOldDriverKeepsItsDevicesOnceTheyAreKnown(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80:driver=535:mig=on")
	require.Len(t, r.Inventory.Cards[0].Devices, 27)
	whole := r.Claim("whole", "gpu-0")
	r.Prepare(whole)
	require.Equal(t, r.Inventory.Cards[0], describeAgain(t, r))
	r.Unprepare(whole)

	require.NoError(t, r.Reboot())
	restarted := r.Twin()
	require.Equal(t, r.Inventory, restarted.Inventory)
	requireServed(t, r, restarted.Prepare(r.Claim("a", small)))
}

func TestStoredProfilesHoldForOneDriverOnly(t *testing.T) {
	t.Parallel()
	for name, content := range map[string]string{
		"another driver": `{"driver": "535.1", "profiles": [{"name": "1g.10gb", "max": 1, "size": 1, "starts": [0]}]}`,
		"no placements":  `{"driver": "535.104.05", "profiles": [{"name": "1g.10gb"}]}`,
		"cut short":      `{"driver": "535.1`,
	} {
		r := rig.New(t, "h100-80:driver=535")
		require.NoDirExists(t, filepath.Join(r.Host.PluginDir, "profiles"), "discovery writes nothing")
		require.NoError(t, os.Mkdir(filepath.Join(r.Host.PluginDir, "profiles"), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(r.Host.PluginDir, "profiles", r.Inventory.Cards[0].ID+".json"), []byte(content), 0o644))
		require.Equal(t, r.Inventory, r.Twin().Inventory, name)
	}
}

func TestOldDriverHonoursPinnedMIG(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80:driver=535", `{migMode: "on"}`)
	require.Empty(t, r.Inventory.Cards[0].Devices)
	r.Reconcile()
	require.Equal(t, nvidia.PartitionedMode, observedMode(t, r))
	require.Len(t, describeAgain(t, r).Devices, 25)
}

func TestMIGOnWithoutProfilesServesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80:mig=on")
	const notSupported = 3
	require.NoError(t, r.Inject(sim.Fault{Call: "nvmlDeviceGetGpuInstanceProfileInfo", Effect: sim.Fail, Code: notSupported}))
	blind := r.Twin()
	require.Empty(t, blind.Inventory.Cards[0].Devices)
	require.Contains(t, blind.Inventory.Cards[0].Notes[0], "lists no profiles")
	require.NoError(t, r.ClearFaults())
	require.Len(t, describeAgain(t, blind).Devices, 27)
}

func TestHandlesAreOpenedAgainAfterASwitch(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80:switch=rebind")
	address := r.Inventory.Cards[0].Address
	require.NoError(t, r.Backend.SetMode(r.Ctx, address, nvidia.PartitionedMode))
	// The mode is the same again, and the handle is not.
	require.NoError(t, r.SetMIGMode("gpu-0", false))
	require.NoError(t, r.SetMIGMode("gpu-0", true))
	require.Equal(t, nvidia.PartitionedMode, observedMode(t, r))
	requireServed(t, r, r.Prepare(r.Claim("a", small)))
}

func TestWhatBlocksAChangeIsNamed(t *testing.T) {
	t.Parallel()
	t.Run("a monitoring agent", func(t *testing.T) {
		t.Parallel()
		r := impatient(rig.New(t, "h100-80:2"))
		claim := r.Claim("a", small)
		r.Prepare(claim)
		for _, chip := range r.Chips() {
			require.NoError(t, r.SetHeld(chip, true))
			require.NoError(t, r.SetMonitored(chip, true))
		}
		require.ErrorContains(t, r.Claims.Unprepare(r.Ctx, claim.UID),
			`the monitoring agent "dcgm-exporter" (pid 5000001) has the GPU open; restart or stop it`)
		err := r.Backend.SetMode(r.Ctx, r.Inventory.Cards[1].Address, nvidia.PartitionedMode)
		require.Regexp(t, `switch MIG on.*"dcgm-exporter" \(pid 5000004\).*pin migMode`, err.Error())

		require.NoError(t, r.SetMonitored("gpu-0", false))
		r.Reconcile()
		r.RequireClean()
	})
	t.Run("a process on the whole GPU", func(t *testing.T) {
		t.Parallel()
		r := impatient(rig.New(t, "h100-80:mig=on"))
		require.NoError(t, r.SetComputing("gpu-0", true))
		_, err := r.Claims.Prepare(r.Ctx, r.Claim("a", small))
		require.Regexp(t, `create the GPU instance.*open in pid 5000002; stop`, err.Error())
		r.RequireClean()
	})
	t.Run("a client that passes", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t, "h100-80")
		const inUse = 19
		for _, call := range []string{"nvmlDeviceSetMigMode", "nvmlGpuInstanceDestroy"} {
			require.NoError(t, r.Inject(sim.Fault{Call: call, Times: 1, Effect: sim.Fail, Code: inUse}))
		}
		claim := r.Claim("a", small)
		r.Prepare(claim)
		r.Unprepare(claim)
		awaitFault(t, r, 2)
		r.RequireClean()
	})
}
