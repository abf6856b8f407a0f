package health

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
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

func TestAlarmLastsUntilTheResetCounterFalls(t *testing.T) {
	host := nodetest.NewHost(t)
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
		found, err := NewMonitor(step.answer, host).Check(t.Context(), card, v1alpha1.Config{})
		require.ErrorIs(t, err, step.err, step.name)
		require.Equal(t, step.want, found.Faults, step.name)
	}
}

func TestEventsSurviveAFailedCheck(t *testing.T) {
	host := nodetest.NewHost(t)
	card := device.Card{Address: device.Address{ID: "GPU-1", Name: "gpu-0"}, Chips: []device.Chip{{Name: "gpu-0"}}}
	xid := []device.Fault{{Chip: "gpu-0", Code: "xid-79"}}
	incidents := []device.Incident{{Fault: device.Fault{Chip: "gpu-0", Code: "xid-94"}}}
	backend := &answer{}
	monitor := NewMonitor(backend, host)

	for _, step := range []struct {
		name string
		answer
		want []device.Fault
	}{
		{"healthy", answer{health: device.Health{ResetDetectionCounter: 1000}}, nil},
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

func TestAlarmLastsUntilItsCauseIsGone(t *testing.T) {
	type node struct {
		host device.Host
		card device.Card
		// check reports whether the chip has a fault when the driver asks for this action.
		check func(device.RecoveryAction) bool
	}
	for name, end := range map[string]func(*testing.T, *node){
		"a reboot":     func(t *testing.T, n *node) { nodetest.SetBootID(t, n.host, "second") },
		"another card": func(_ *testing.T, n *node) { n.card.ID = "replacement" },
		"kerf clear": func(t *testing.T, n *node) {
			cleared, err := Clear(n.host, "chip-0")
			require.NoError(t, err)
			require.True(t, cleared)
		},
		"a recovery that the driver had asked for": func(t *testing.T, n *node) { require.True(t, n.check(device.RecoveryReset)) },
		"a driver that never asks for one":         func(*testing.T, *node) { time.Sleep(recoveryActionLag + time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := &node{host: nodetest.NewHost(t), card: fake.Card(0)}
				alarms := []device.Fault{{Chip: "chip-0", Code: "xid-79"}}
				n.check = func(action device.RecoveryAction) bool {
					backend := answer{health: device.Health{Alarms: alarms, RecoveryAction: action}}
					alarms = nil
					found, err := NewMonitor(backend, n.host).Check(t.Context(), n.card, v1alpha1.Config{})
					require.NoError(t, err)
					return len(found.Faults) > 0
				}
				require.True(t, n.check(device.RecoveryNone))
				require.True(t, n.check(device.RecoveryNone), "the driver may be slow to ask for a reset")
				end(t, n)
				require.False(t, n.check(device.RecoveryNone))
			})
		})
	}
}

func TestAlarmIsKeptInMemoryUntilTheDiskTakesIt(t *testing.T) {
	host, backend := nodetest.NewHost(t), fake.New(1)
	obstacle := filepath.Join(host.PluginDir, "alarms")
	require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
	backend.SetHealth(0, device.Health{Alarms: []device.Fault{{Chip: "chip-0"}}})
	requireAlarm := func(monitor *Monitor) {
		found, err := monitor.Check(t.Context(), fake.Card(0), v1alpha1.Config{})
		require.NoError(t, err)
		require.Len(t, found.Faults, 1)
	}
	monitor := NewMonitor(backend, host)
	requireAlarm(monitor)
	require.NoError(t, os.Remove(obstacle))
	requireAlarm(monitor)
	requireAlarm(NewMonitor(backend, host))
}
