package taint

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
)

func TestAnnouncerReportsChangesAndRepeatsFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := nodetest.NewEvents()
		announcer := Announcer{Events: events}
		announce := func(taints ...Taint) []string {
			announcer.Announce(t.Context(), taints)
			return events.Take()
		}
		fault := Taint{DeviceTaint: noSchedule(v1alpha1.TaintUnhealthy, "xid-79"), Chips: "gpu-0", Message: "reset it", Devices: []string{"a"}}
		foreign := Taint{DeviceTaint: withheld(occupied), Chips: "gpu-1", Message: "destroy it", Devices: []string{"b", "c"}}
		const (
			faultEvent   = "Warning ChipUnhealthy Tainted 1 devices of gpu-0 (kerf.dev/unhealthy=xid-79): reset it"
			foreignEvent = "Warning DevicesWithheld Tainted 2 devices of gpu-1 (kerf.dev/withheld=occupied): destroy it"
		)

		require.Empty(t, announce(Taint{DeviceTaint: withheld(unchecked)}))
		require.Equal(t, []string{faultEvent, foreignEvent}, announce(fault, foreign))
		time.Sleep(faultReminder - time.Second)
		require.Empty(t, announce(fault, foreign))
		time.Sleep(time.Second)
		require.Equal(t, []string{faultEvent}, announce(fault, foreign))
		require.Equal(t, []string{"Normal TaintLifted Lifted the taint of gpu-1 (kerf.dev/withheld=occupied)"}, announce(fault))
	})
}
