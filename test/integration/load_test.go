package integration

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

func readLoad(t *testing.T, r *rig.Rig, card int) device.ChipReading {
	t.Helper()
	readings, err := r.Backend.ReadLoad(r.Ctx, r.Inventory.Cards[card].Address)
	require.NoError(t, err)
	return readings[0]
}

// figure writes an absent figure as a dash.
func figure[T int32 | int64](value *T, unit T) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprint(*value / unit)
}

func loadFigures(load v1alpha1.Load) string {
	return figure(load.UtilizationPercent, 1) + "% " + figure(load.MemoryUsedBytes, device.MiB) + "MiB"
}

func chipFigures(chip device.ChipReading) string {
	return fmt.Sprintf("%s %sC %sW", loadFigures(chip.Load), figure(chip.TemperatureCelsius, 1), figure(chip.PowerMilliwatts, 1000))
}

// The table in docs/reference/metrics.md says the same.
func TestLoadThatEachModelGives(t *testing.T) {
	t.Parallel()
	const all, divided = "80% 2048MiB 61C 300W", "-% 512MiB 61C 300W"
	for _, test := range []struct{ hardware, whole, profile, divided, partition string }{
		{hardware: "l4", whole: all},
		{"h100-80", all, "1g.10gb", "6% 512MiB 61C 300W", "40% 512MiB"},
		{"a100-80", "", "1g.10gb", divided, "-% 512MiB"},
		{"a100-80:driver=515", "", "1g.10gb", divided, "-% 512MiB"}, // its library lacks GPM's functions
		{hardware: "310:4", whole: all},
		{"310p3", all, "vir02", divided, "40% 512MiB"},
		{"310p3-duo:2", "80% 2048MiB 61C -W", "vir02", "-% 512MiB 61C -W", "40% 512MiB"},
		{"910a", all, "vir04", divided, "-% -MiB"},
		{"910b3", all, "vir05_1c_16g", divided, "-% -MiB"},
		{hardware: "910b3:driver=old", whole: all},
		{hardware: "910c:2", whole: all},
	} {
		t.Run(test.hardware, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, test.hardware)
			chip := r.Chips()[0]
			require.NoError(t, r.SetLoad(chip, sim.Load{Celsius: 61, Watts: 300}))
			if test.whole != "" {
				require.NoError(t, r.SetLoad(chip, sim.Load{Utilization: 80, MemoryMiB: 2048, Celsius: 61, Watts: 300}))
				require.Equal(t, test.whole, chipFigures(readLoad(t, r, 0)))
			}
			if test.profile == "" {
				return
			}
			carved, err := r.Carve(chip, test.profile, 0)
			require.NoError(t, err)
			require.NoError(t, r.SetPartitionLoad(carved, sim.Load{Utilization: 40, MemoryMiB: 512}))
			observed, err := r.Backend.Observe(r.Ctx, r.Inventory.Cards[0].Address)
			require.NoError(t, err)
			instance := observed.Instances[0]
			spec := device.PartitionSpec{Chips: []string{chip}, Profile: instance.Profile, Placement: instance.Placement}

			reading := readLoad(t, r, 0)
			require.Equal(t, test.divided, chipFigures(reading))
			require.Equal(t, test.partition, loadFigures(reading.ActivityOf(device.Partition{PartitionSpec: spec, ID: instance.ID}).Load))
		})
	}
}

func TestLoadOfAGPUWithMIGOn(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	utilization := func() string { return figure(readLoad(t, r, 0).UtilizationPercent, 1) }
	large, err := r.Carve("gpu-0", "3g.40gb", 4)
	require.NoError(t, err)
	small, err := r.Carve("gpu-0", "1g.20gb", 0)
	require.NoError(t, err)
	require.Equal(t, "0", utilization())

	require.NoError(t, r.SetPartitionLoad(large, sim.Load{Utilization: 70}))
	require.NoError(t, r.SetPartitionLoad(small, sim.Load{Utilization: 35}))
	require.Equal(t, "35", utilization(), "(3 × 70 + 1 × 35) ÷ 7")

	for _, call := range []string{"nvmlDeviceGetMigDeviceHandleByIndex", "nvmlDeviceGetGpuInstanceById", "nvmlGpmMigSampleGet"} {
		require.NoError(t, r.Inject(sim.Fault{Call: call, Effect: sim.Fail, Times: 1}))
		require.Equal(t, "-", utilization(), "an instance is unread after a failure of %s", call)
	}
}

func TestLoadOfProcesses(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	figuresOf := func(activity device.Activity) (figures []string) {
		for _, process := range activity.Processes {
			figures = append(figures, loadFigures(process.Load))
		}
		return figures
	}
	require.NoError(t, r.SetProcessLoad("gpu-0", sim.WholeChip, "/resting", sim.Load{MemoryMiB: 200}))
	require.Equal(t, []string{"0% 200MiB"}, figuresOf(readLoad(t, r, 0).Activity))
	require.NoError(t, r.SetProcessLoad("gpu-0", sim.WholeChip, "/working", sim.Load{Utilization: 30, MemoryMiB: 100}))
	require.ElementsMatch(t, []string{"0% 200MiB", "30% 100MiB"}, figuresOf(readLoad(t, r, 0).Activity))

	carved, err := r.Carve("gpu-0", "3g.40gb", 4)
	require.NoError(t, err)
	require.NoError(t, r.SetProcessLoad("gpu-0", carved.ID, "/working", sim.Load{Utilization: 30, MemoryMiB: 100}))
	require.Equal(t, []string{"-% 100MiB"}, figuresOf(readLoad(t, r, 0).Instances[0].Activity))
}

func TestLoadThatFailsIsAbsent(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		call := map[string]string{"nvidia": "nvmlDeviceGetUtilizationRates", "ascend": "dcmi_get_device_utilization_rate"}[r.Vendor.Name]
		require.NoError(t, r.Inject(sim.Fault{Call: call, Effect: sim.Fail}))
		require.Equal(t, "-% 0MiB 35C 60W", chipFigures(readLoad(t, r, 0)))
	})
}

// hangReading starts a reading of the first card, and returns once that hangs in a call. The channel gets its result.
func hangReading(ctx context.Context, t *testing.T, r *rig.Rig, at sim.Fault) <-chan error {
	t.Helper()
	at.Chip, at.Effect, at.Times = r.Chips()[0], sim.Hang, 1
	require.NoError(t, r.Inject(at))
	done := make(chan error, 1)
	go func() {
		_, err := r.Backend.ReadLoad(ctx, r.Inventory.Cards[0].Address)
		done <- err
	}()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		fired, err := r.Fired()
		require.NoError(t, err)
		require.Equal(t, 1, fired)
	}, time.Minute, 5*time.Millisecond)
	return done
}

// go-nvml asks for the number of samples and then for the samples, and panics if there are more by then.
func TestProcessThatStartsDuringALoadReadingEndsNoWorker(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	require.NoError(t, r.SetProcessLoad("gpu-0", sim.WholeChip, "/first", sim.Load{Utilization: 30}))
	done := hangReading(r.Ctx, t, r, sim.Fault{Call: "nvmlDeviceGetProcessUtilization", Skip: 1})
	require.NoError(t, r.SetProcessLoad("gpu-0", sim.WholeChip, "/second", sim.Load{Utilization: 30}))
	require.NoError(t, r.ClearFaults())
	require.ErrorContains(t, <-done, "slice bounds out of range", "the worker has lived to answer")
	require.Len(t, readLoad(t, r, 0).Processes, 2)
}

func TestHungLoadReadingHoldsUpNothing(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ hardware, call, partition, whole string }{
		{"h100-80:2", "nvmlDeviceGetMigMode", small, "gpu-0"},
		{"h100-80:2", "nvmlDeviceGetMemoryInfo", small, "gpu-0"},
		{"h100-80:2:switch=rebind", "nvmlGpmMigSampleGet", small, "gpu-0"},
		{"910b3:2", "dcmi_get_device_temperature", quarter, "npu-0"},
	} {
		t.Run(test.call, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, test.hardware)
			first := r.Claim("first", test.partition)
			r.Prepare(first)
			done := hangReading(r.Ctx, t, r, sim.Fault{Call: test.call})

			// On a GPU this destroys the instance that is being read, and switches the mode twice.
			r.Unprepare(first)
			whole := r.Claim("whole", test.whole)
			r.Prepare(whole)
			r.Unprepare(whole)
			r.Prepare(r.Claim("again", test.partition))
			health, err := r.Backend.Check(r.Ctx, r.Inventory.Cards[0].Address, r.Config)
			require.NoError(t, err)
			require.Empty(t, health.Faults)
			require.NotNil(t, readLoad(t, r, 1).UtilizationPercent, "the other card")
			require.Empty(t, done, "the reading has hung throughout")

			require.NoError(t, r.ClearFaults())
			require.NoError(t, <-done)
			require.NotNil(t, readLoad(t, r, 0).TemperatureCelsius)
		})
	}
}

func TestLoadReadingThatIsGivenUpFaultsNoCard(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		call := map[string]string{"nvidia": "nvmlDeviceGetTemperature", "ascend": "dcmi_get_device_temperature"}[r.Vendor.Name]
		ctx, giveUp := context.WithCancel(r.Ctx)
		done := hangReading(ctx, t, r, sim.Fault{Call: call})
		giveUp()
		require.Error(t, <-done)

		r.Prepare(r.Claim("a", v.first))
		_, err := r.Backend.Check(r.Ctx, r.Inventory.Cards[0].Address, r.Config)
		require.NoError(t, err)

		// A pause ends the process that hangs, and no reading starts another.
		require.NoError(t, worker.Pause(r.Ctx, r.Host))
		_, err = r.Backend.ReadLoad(r.Ctx, r.Inventory.Cards[1].Address)
		require.Equal(t, device.Unloaded, device.KindOf(err))
		require.NoError(t, r.UnloadDriver(r.Vendor.Name))
	})
}
