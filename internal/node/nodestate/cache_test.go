package nodestate

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

func TestWriteWakesWatchersAndSparesTheirSnapshots(t *testing.T) {
	cache := NewCache()
	before, changed := cache.Watch()
	cache.SetCard("card", CardStatus{})
	<-changed
	require.Empty(t, before.Cards)
	require.Len(t, cache.Snapshot().Cards, 1)
}

func TestPresenceChangesOnlyWhenACardGoesOrReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := NewCache()
		changes := func(err error) bool {
			time.Sleep(time.Second)
			cache.SetCard("card", CardStatus{CheckErr: err})
			return cache.Snapshot().PresenceChangedAt.Equal(time.Now())
		}
		require.False(t, changes(nil))
		require.False(t, changes(device.Hung.Errorf("slow")))
		require.True(t, changes(device.Lost.Errorf("gone")))
		require.False(t, changes(device.Unloaded.Errorf("paused")))
		require.True(t, changes(nil))
	})
}

func TestIncidentConcernsOneDeviceForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := NewCache()
		fault := func(name string) string {
			return cache.Snapshot().FaultMessage("card", device.PartitionSpec{DeviceName: name})
		}
		raise := func() {
			cache.AddIncidents([]Incident{{Claim: "claim", DeviceName: "hit", Message: "XID 94", Time: time.Now()}})
		}

		raise()
		require.Equal(t, "XID 94", fault("hit"))
		require.Empty(t, fault("bystander"))
		time.Sleep(IncidentLifetime + time.Second)
		require.Empty(t, fault("hit"))

		raise()
		cache.ForgetIncidents("claim")
		require.Empty(t, fault("hit"))
	})
}
