package health_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/health"
)

// answer is a backend whose every check has one outcome.
type answer struct {
	device.Backend
	health device.Health
	err    error
}

func (a answer) Check(context.Context, device.Address, v1alpha1.Config) (device.Health, error) {
	return a.health, a.err
}

func TestAlarmLastsUntilTheOdometerFalls(t *testing.T) {
	host := device.Host{Proc: t.TempDir(), PluginDir: t.TempDir()}
	bootID := filepath.Join(host.Proc, "sys/kernel/random/boot_id")
	require.NoError(t, os.MkdirAll(filepath.Dir(bootID), 0o755))
	require.NoError(t, os.WriteFile(bootID, []byte("first\n"), 0o644))
	card := device.Card{Address: device.Address{ID: "GPU-1", Name: "gpu-0"}, Chips: []device.Chip{{Name: "gpu-0"}}}
	xid := []device.Fault{{Chip: "gpu-0", Code: "xid-79"}}

	for _, step := range []struct {
		name string
		answer
		want []device.Fault
	}{
		{"raised soon after a reset", answer{health: device.Health{Alarms: xid, ResetDetectionCounter: 10}}, xid},
		{"much later", answer{health: device.Health{ResetDetectionCounter: 1000}}, xid},
		{"the card cannot be asked", answer{err: device.Unloaded.Errorf("paused")}, xid},
		{"reset, and past the first reading", answer{health: device.Health{ResetDetectionCounter: 50}}, nil},
	} {
		// A new monitor each time, as after a restart.
		found, err := health.NewMonitor(step.answer, host).Check(t.Context(), card, v1alpha1.Config{})
		require.ErrorIs(t, err, step.err, step.name)
		require.Equal(t, step.want, found.Faults, step.name)
	}
}

func TestEventsSurviveAFailedCheck(t *testing.T) {
	host := device.Host{Proc: t.TempDir(), PluginDir: t.TempDir()}
	bootID := filepath.Join(host.Proc, "sys/kernel/random/boot_id")
	require.NoError(t, os.MkdirAll(filepath.Dir(bootID), 0o755))
	require.NoError(t, os.WriteFile(bootID, []byte("first\n"), 0o644))
	card := device.Card{Address: device.Address{ID: "GPU-1", Name: "gpu-0"}, Chips: []device.Chip{{Name: "gpu-0"}}}
	xid := []device.Fault{{Chip: "gpu-0", Code: "xid-79"}}
	incidents := []device.Incident{{Fault: device.Fault{Chip: "gpu-0", Code: "xid-94"}}}
	backend := &answer{}
	monitor := health.NewMonitor(backend, host)

	for _, step := range []struct {
		name string
		answer
		want []device.Fault
	}{
		{"sound", answer{health: device.Health{ResetDetectionCounter: 1000}}, nil},
		{"raised, then paused", answer{health: device.Health{Alarms: xid, Incidents: incidents}, err: device.Unloaded.Errorf("paused")}, xid},
		{"reset meanwhile", answer{health: device.Health{ResetDetectionCounter: 50}}, nil},
	} {
		*backend = step.answer
		found, err := monitor.Check(t.Context(), card, v1alpha1.Config{})
		require.ErrorIs(t, err, step.err, step.name)
		require.Equal(t, step.want, found.Faults, step.name)
		require.Equal(t, step.health.Incidents, found.Incidents, step.name)
	}
}
