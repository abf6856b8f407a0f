package integration

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/backend/nvidia"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/test/harness"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

func checkFirstCard(t *testing.T, r *rig.Rig) device.Health {
	t.Helper()
	health, err := r.Backend.Check(r.Ctx, r.Inventory.Cards[0].Address, r.Config)
	require.NoError(t, err)
	return health
}

// awaitAlarm checks the first card until it has an alarm, and returns all the
// events up to then. A check may fail meanwhile.
func awaitAlarm(t *testing.T, r *rig.Rig) (all device.Health) {
	t.Helper()
	require.Eventually(t, func() bool {
		health, _ := r.Backend.Check(r.Ctx, r.Inventory.Cards[0].Address, r.Config)
		all.Alarms, all.Incidents = append(all.Alarms, health.Alarms...), append(all.Incidents, health.Incidents...)
		return len(all.Alarms) > 0
	}, 20*time.Second, 20*time.Millisecond)
	return all
}

// awaitCalls waits until the trace has a function so many times for gpu-0.
func awaitCalls(t *testing.T, r *rig.Rig, name string, times int) {
	t.Helper()
	require.Eventually(t, func() bool {
		calls, err := r.Calls()
		count := 0
		for _, call := range calls {
			if call == (sim.Call{Chip: "gpu-0", Name: name}) {
				count++
			}
		}
		return err == nil && count >= times
	}, 20*time.Second, 5*time.Millisecond)
}

func killWorkersOf(t *testing.T, r *rig.Rig) {
	t.Helper()
	killed := 0
	for _, pid := range harness.ProcessTree(os.Getpid())[1:] {
		command, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline") // another test's worker may have ended
		if strings.Contains(string(command), r.Host.PluginDir) && syscall.Kill(pid, syscall.SIGKILL) == nil {
			killed++
		}
	}
	require.NotZero(t, killed)
}

func TestXIDsFollowTheCatalogue(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80", "{ignoredXIDs: [69, 119]}")
	r.Prepare(r.Claim("a", small, medium))
	checkFirstCard(t, r)
	struck := r.Carved()[0] // medium, which has the lower start
	for _, xid := range []uint64{13, 31, 43, 45, 68, 109, 63, 92, 154, 69, 119, 94} {
		require.NoError(t, r.RaiseInstanceXID("gpu-0", struck.ID, xid, sim.RecoveryNone))
	}
	require.NoError(t, r.RaiseXID("gpu-0", 8, sim.RecoveryNone))
	// An error that is not contained takes the GPU out, wherever it began.
	require.NoError(t, r.RaiseInstanceXID("gpu-0", struck.ID, 95, sim.RecoveryNone))

	health, card := awaitAlarm(t, r), r.Inventory.Cards[0]
	require.Len(t, health.Alarms, 1)
	require.Equal(t, "xid-95", health.Alarms[0].Code)
	require.Regexp(t, "`kerf pause nvidia`.*nvidia-persistenced.*--gpu-reset -i "+card.ID+".*`kerf clear gpu-0`", health.Alarms[0].Message)
	concerned := map[string][]string{}
	for _, incident := range health.Incidents {
		for _, dev := range card.Devices {
			if incident.Concerns(device.Partition{PartitionSpec: dev.PartitionSpec}) {
				concerned[incident.Code] = append(concerned[incident.Code], dev.DeviceName)
			}
		}
	}
	require.Equal(t, map[string][]string{"xid-94": {medium}, "xid-8": {"gpu-0", "gpu-0-shared"}}, concerned)
	require.Empty(t, checkFirstCard(t, r).Incidents, "an incident is reported once")
}

func TestNoXIDIsLost(t *testing.T) {
	t.Parallel()
	const wait = "nvmlEventSetWait_v2"
	raise := func(t *testing.T, r *rig.Rig) { require.NoError(t, r.RaiseXID("gpu-0", 79, sim.RecoveryNone)) }
	hangOther := func(t *testing.T, r *rig.Rig) {
		require.NoError(t, r.Inject(sim.Fault{Chip: "gpu-1", Effect: sim.Hang}))
		_, err := r.Backend.Observe(r.Ctx, r.Inventory.Cards[1].Address)
		require.Equal(t, device.Hung, device.KindOf(err))
	}
	changeCards := func(t *testing.T, r *rig.Rig) {
		require.NoError(t, r.SetUnplugged("gpu-1", true))
		listing, err := r.Backend.List(r.Ctx)
		require.NoError(t, err)
		require.Len(t, listing.Cards, 1)
	}
	// crash returns once the successor listens, though nothing has called it.
	crash := func(t *testing.T, r *rig.Rig) {
		killWorkersOf(t, r)
		awaitCalls(t, r, "nvmlDeviceRegisterEvents", 2)
		awaitCalls(t, r, wait, 4)
	}
	// A listener reads what is queued, waits, and waits again after an XID.
	passedOn := func(t *testing.T, r *rig.Rig) { awaitCalls(t, r, wait, 3) }
	fail := func(call string, times int) func(*testing.T, *rig.Rig) {
		return func(t *testing.T, r *rig.Rig) {
			require.NoError(t, r.Inject(sim.Fault{Call: call, Times: times, Effect: sim.Fail}))
		}
	}
	raiseHarmless := func(t *testing.T, r *rig.Rig) {
		require.NoError(t, r.RaiseXID("gpu-0", 13, sim.RecoveryNone))
		awaitFault(t, r, 1)
	}
	switchMode := func(t *testing.T, r *rig.Rig) {
		require.NoError(t, r.Backend.SetMode(r.Ctx, r.Inventory.Cards[0].Address, nvidia.PartitionedMode))
	}
	switchByHand := func(t *testing.T, r *rig.Rig) {
		require.NoError(t, r.SetMIGMode("gpu-0", true))
		checkFirstCard(t, r)
	}

	for name, steps := range map[string][]func(*testing.T, *rig.Rig){
		"before another GPU's hang": {raise, hangOther},
		"after another GPU's hang":  {hangOther, raise},
		"before the cards change":   {raise, changeCards},
		"after the cards change":    {changeCards, raise},
		"before a crash":            {raise, passedOn, crash},
		"after a crash":             {crash, raise},
		"in a check that fails":     {fail("nvmlDeviceGetFieldValues", 0), raise},
		"while waits fail":          {fail(wait, 3), raiseHarmless, raise},
		"after Kerf's switch":       {switchMode, raise},
		"after a switch by hand":    {switchByHand, raise},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, "h100-80:2").WithHardwareTimeout(3 * time.Second)
			require.NoError(t, r.Trace(true))
			checkFirstCard(t, r)
			awaitCalls(t, r, wait, 2)
			for _, step := range steps {
				step(t, r)
			}
			require.Equal(t, "xid-79", awaitAlarm(t, r).Alarms[0].Code)
		})
	}
}

func TestAWholeGPUWaitsForItsFabric(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80:fabric=1s")
	partition := r.Claim("partition", small)
	r.Prepare(partition)
	require.Empty(t, checkFirstCard(t, r).LinkFaults)
	r.Unprepare(partition)

	require.NoError(t, r.SetFabricFault("gpu-0", sim.FabricManagerDown))
	require.NoError(t, r.Trace(true))
	prepared := make(chan error)
	go func() {
		_, err := r.Claims.Prepare(r.Ctx, r.Claim("whole", "gpu-0"))
		prepared <- err
	}()
	awaitCalls(t, r, "nvmlDeviceGetGpuFabricInfo", 2)
	require.Empty(t, checkFirstCard(t, r).LinkFaults, "a GPU has time to register after a switch")
	require.NoError(t, r.SetFabricFault("gpu-0", sim.FabricSound))
	require.NoError(t, <-prepared)
}

func TestALastingFabricFaultConcernsOnlyTheWholeGPU(t *testing.T) {
	t.Parallel()
	faults := map[string]sim.FabricFault{"has not registered": sim.FabricManagerDown, "failed to register": sim.FabricRejected}
	for message, fault := range faults {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			r := impatient(rig.New(t, "h100-80"))
			require.NoError(t, r.SetFabricFault("gpu-0", fault))
			health := checkFirstCard(t, r)
			require.Empty(t, health.Faults)
			require.Len(t, health.LinkFaults, 1)
			require.Regexp(t, message+".*nvidia-fabricmanager", health.LinkFaults[0].Message)

			_, err := r.Claims.Prepare(r.Ctx, r.Claim("whole", "gpu-0"))
			require.ErrorContains(t, err, message)
			requireServed(t, r, r.Prepare(r.Claim("partition", small)))
		})
	}
}

func TestASlowStartOfNVMLIsAllowed(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	require.NoError(t, r.SetLatency(sim.Latency{Calls: map[string]time.Duration{"nvmlInitWithFlags": 3 * time.Second}}))
	require.Len(t, r.WithHardwareTimeout(2*time.Second).Inventory.Cards, 1)
	require.Contains(t, r.Vendor.SlowStartRemedy, "nvidia-persistenced")
}
