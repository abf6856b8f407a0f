package driver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/recovery"
)

// npuCard is a card of one chip that can be used whole or as two halves.
func npuCard() device.Card {
	dev := func(name, profile string, memory int64) device.AllocatableDevice {
		return device.AllocatableDevice{
			PartitionSpec:    device.PartitionSpec{DeviceName: name, Chips: []string{"npu-3"}, Profile: profile},
			ConsumesCounters: device.CounterSets{"npu-3": {device.Memory: memory}},
		}
	}
	return device.Card{
		Address: device.Address{ID: "10", Name: "card-10"},
		Chips:   []device.Chip{{Name: "npu-3", Counters: device.Counters{device.Memory: 2}}},
		Devices: []device.AllocatableDevice{dev("whole", "", 2), dev("half-0", "half", 1), dev("half-1", "half", 1)},
	}
}

func TestBans(t *testing.T) {
	card := npuCard()
	half := journal.Record{Partition: device.Partition{PartitionSpec: card.Devices[1].PartitionSpec, Card: card.Address}, ConsumesCounters: card.Devices[1].ConsumesCounters}
	for name, test := range map[string]struct {
		condition    condition
		leftovers    []recovery.Leftover
		taint, cause string
		devices      []string
	}{
		"a link that is down": {
			condition: condition{linkFaults: []device.Fault{{Chip: "npu-3", Code: "roce", Message: "check the cable"}}},
			taint:     "kerf.dev/link-down=roce", cause: "check the cable", devices: []string{"whole"},
		},
		"failed carves": {
			condition: condition{State: claims.State{Failing: []claims.CreateFailure{{Chips: "npu-3", Devices: []string{"half-1"}, Cause: errors.New("-8001")}}}},
			taint:     "kerf.dev/withheld=carve-failed", cause: "-8001", devices: []string{"half-1"},
		},
		"a blocked destroy": {
			condition: condition{State: claims.State{Stuck: []journal.Record{half}, StuckCause: errors.New("stop dcgm-exporter")}},
			taint:     "kerf.dev/withheld=releasing", cause: "stop dcgm-exporter", devices: []string{"whole", "half-0"},
		},
		"no id": {
			condition: condition{State: claims.State{WithoutID: []string{"half-1"}}},
			taint:     "kerf.dev/withheld=no-id", cause: "partition id", devices: []string{"half-1"},
		},
		"a forced deletion": {
			leftovers: []recovery.Leftover{{Record: half, Obstructs: []string{"whole", "half-0"}}},
			taint:     "kerf.dev/withheld=in-use", cause: "half-0 of claim", devices: []string{"whole", "half-0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := &Driver{Options: Options{Config: func() *v1alpha1.Config { return &v1alpha1.Config{} }}}
			catalog := &inventory.Snapshot{Inventory: inventory.Inventory{Cards: []device.Card{card}}}
			bans := d.bans(catalog, findings{conditions: map[string]condition{card.ID: test.condition}, leftovers: test.leftovers})
			require.Len(t, bans, 1)
			require.Equal(t, test.taint, bans[0].taint.Key+"="+bans[0].taint.Value)
			require.Equal(t, test.devices, bans[0].devices)
			require.Contains(t, bans[0].message, test.cause)
			require.Equal(t, "npu-3", bans[0].subject)
		})
	}
}

func TestIncidentConcernsOneDeviceForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		card, b := npuCard(), newBoard()
		sickness := func(dev int) string {
			found, _ := b.read()
			return found.sickness(card.ID, card.Devices[dev].PartitionSpec)
		}
		raise := func() {
			b.findings.incidents = []incident{{"claim", "half-0", "XID 94", time.Now().Add(incidentLifetime)}}
		}
		raise()
		require.Equal(t, "XID 94", sickness(1))
		require.Empty(t, sickness(2))
		time.Sleep(incidentLifetime + time.Second)
		require.Empty(t, sickness(1))

		raise()
		b.forgetIncidents("claim")
		require.Empty(t, sickness(1))
	})
}

// eventSink keeps the messages of the events that reach the API server.
type eventSink struct{ messages sync.Map }

func (s *eventSink) Create(event *corev1.Event) (*corev1.Event, error) {
	s.messages.Store(event.Message, true)
	return event, nil
}
func (s *eventSink) Update(event *corev1.Event) (*corev1.Event, error) { return s.Create(event) }
func (s *eventSink) Patch(event *corev1.Event, _ []byte) (*corev1.Event, error) {
	return s.Create(event)
}

func TestNoEventHidesAnother(t *testing.T) {
	var sink eventSink
	broadcaster := NewEventBroadcaster(t.Context())
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(&sink)
	events := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{})
	const count = 100
	for i := range count {
		events.Event(NodeReference("node"), corev1.EventTypeWarning, "ChipUnhealthy", fmt.Sprint("gpu-", i))
	}
	for i := range count {
		require.Eventually(t, func() bool {
			_, sent := sink.messages.Load(fmt.Sprint("gpu-", i))
			return sent
		}, 10*time.Second, time.Millisecond, "event %d", i)
	}
}

func TestStandingFaultIsAnnouncedAgain(t *testing.T) {
	events := record.NewFakeRecorder(10)
	a := announcer{events: events}
	bans := []ban{
		{taint: resourceapi.DeviceTaint{Key: v1alpha1.TaintUnhealthy, Value: "xid-79"}, subject: "gpu-0"},
		{taint: resourceapi.DeviceTaint{Key: v1alpha1.TaintWithheld, Value: "occupied"}, subject: "gpu-1"},
	}
	began := time.Now()
	announced := func(after time.Duration, bans []ban) (reasons []string) {
		a.announce(t.Context(), bans, began.Add(after))
		for len(events.Events) > 0 {
			reasons = append(reasons, strings.Fields(<-events.Events)[1])
		}
		return reasons
	}
	require.Equal(t, []string{"ChipUnhealthy", "DevicesWithheld"}, announced(0, bans))
	require.Empty(t, announced(time.Minute, bans))
	require.Equal(t, []string{"ChipUnhealthy"}, announced(faultReminder, bans))
	require.Equal(t, []string{"TaintLifted"}, announced(faultReminder+time.Minute, bans[:1]))
}

func TestDiscoveryBacksOff(t *testing.T) {
	schedule, began := discoverySchedule{interval: time.Second}, time.Now()
	var rounds []int
	for round := range 45 {
		if now := began.Add(time.Duration(round) * time.Second); schedule.due(now) {
			schedule.note(now, nil, false, false)
			rounds = append(rounds, round)
		}
	}
	require.Equal(t, []int{0, 1, 2, 4, 8, 16, 28, 40}, rounds)

	schedule.note(began, nil, true, false)
	require.True(t, schedule.due(began.Add(time.Second)), "a change starts the back-off anew")
	schedule.note(began, nil, true, true)
	require.False(t, schedule.due(began.Add(11*time.Second)))
}

func TestOneVendorsFailureStopsNoOther(t *testing.T) {
	rival := errors.New("another program serves the driver name")
	vendors := func(otherPresent bool, reports *int) []*supervised {
		return []*supervised{
			{
				run:     func(context.Context) error { return rival },
				present: func() bool { return true },
				delay:   (&Driver{Options: Options{Interval: time.Second}}).backoff(),
				report:  func(context.Context, error) { *reports++ },
			},
			{
				run:     func(ctx context.Context) error { <-ctx.Done(); return nil },
				present: func() bool { return otherPresent },
			},
		}
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var reports int
		require.NoError(t, supervise(ctx, vendors(true, &reports)))
		require.Equal(t, 7, reports, "at 0, 1, 3, 7, 15, 31 and 47 s")
		require.ErrorIs(t, supervise(t.Context(), vendors(false, &reports)), rival, "with nothing else to serve, Kerf ends")
	})
}

func TestLongProblemIsCutBetweenCharacters(t *testing.T) {
	var entry resourceapi.AllocatedDeviceStatus
	status := deviceStatus{reason: v1alpha1.ReasonLost, problem: strings.Repeat("昇", maxMessage)}
	require.NoError(t, status.apply(&entry))
	message := entry.Conditions[0].Message
	require.True(t, utf8.ValidString(message))
	require.Len(t, message, maxMessage/3*3)
}

func TestCordonCoversDevicesThatAppearLater(t *testing.T) {
	var module device.Card
	for name, chips := range map[string][]string{"npu-0": {"npu-0"}, "npu-1": {"npu-1"}, "pair": {"npu-0", "npu-1"}, "vnpu": {"npu-0"}} {
		module.Devices = append(module.Devices, device.AllocatableDevice{PartitionSpec: device.PartitionSpec{DeviceName: name, Chips: chips}})
	}
	require.Empty(t, cordonGaps(module, nil))
	require.Empty(t, cordonGaps(module, sets.New("npu-1", "pair")))
	require.Equal(t, []string{"vnpu"}, cordonGaps(module, sets.New("npu-0", "pair")))
	require.ElementsMatch(t, []string{"npu-0", "npu-1", "vnpu"}, cordonGaps(module, sets.New("pair")))
}
