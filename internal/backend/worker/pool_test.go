package worker

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

func TestCardsShareAProcessUntilOneHangs(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		require.NoError(t, f.observe(t.Context(), "b"))
		repair := f.inject("Observe a", hangs)
		err := f.observe(t.Context(), "a")
		require.Equal(t, device.Hung, device.KindOf(err))
		require.NotContains(t, err.Error(), "card-a", "callers name the chips")

		repair()
		for _, id := range []string{"b", "a", "a"} {
			require.NoError(t, f.observe(t.Context(), id))
		}
		require.Equal(t, []int{0, 1}, f.callers("Observe b"), "the process that hung is replaced")
		require.Equal(t, []int{0, 2, 1}, f.callers("Observe a"), "the card is isolated until it has answered")
		require.Len(t, f.living(), 1)
	})
}

func TestAHangSparesTheCallsOfOtherCards(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.inject("Observe a", hangs)
		require.Error(t, f.observe(gaveUp(), "a"))
		time.Sleep(callTimeout / 2)
		time.AfterFunc(callTimeout*3/4, f.inject("Observe b", hangs))
		require.NoError(t, f.observe(t.Context(), "b"))
		require.Equal(t, []int{0}, f.callers("Observe b"))
		require.Empty(t, f.living())
	})
}

func TestACardIsBusyUntilItsStuckProcessHasExited(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.unkillable = true
		f.inject("Create a", hangs)
		require.Equal(t, device.Hung, device.KindOf(f.Create(t.Context(), device.Partition{Card: card("a")})))
		var idle atomic.Bool
		f.WhenIdle(card("a"), func() { idle.Store(true) })
		require.Error(t, f.observe(gaveUp(), "a"))
		require.Empty(t, f.callers("Observe a"))
		require.False(t, idle.Load())

		f.exitAll()
		require.True(t, idle.Load())
		require.NoError(t, f.observe(t.Context(), "a"))
	})
}

func TestSpareProcessesEndWhenIdle(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.options.Vendor.ThreadSafe = false
		time.AfterFunc(time.Second, f.inject("Observe a", hangs))
		require.Error(t, f.observe(gaveUp(), "a"))
		require.NoError(t, f.observe(t.Context(), "b"))
		require.Len(t, f.living(), 2)
		time.Sleep(spareLifetime)
		require.Len(t, f.living(), 1)
	})
}

func TestCallsDoNotWaitBehindAList(t *testing.T) {
	for _, threadSafe := range []bool{true, false} {
		run(t, func(t *testing.T, f *fixture) {
			f.options.Vendor.ThreadSafe = threadSafe
			repair := f.inject("List", hangs)
			_, err := f.List(gaveUp())
			require.Error(t, err)
			require.Len(t, f.callers("List"), 1)
			require.NoError(t, f.observe(t.Context(), "a"))

			repair()
			listing, err := f.List(t.Context())
			require.NoError(t, err)
			require.Len(t, listing.Cards, 1)
			require.Len(t, f.callers("List"), 1, "the second caller joins the first attempt")
		})
	}
}

func TestProcessesAreReplacedWhenTheCardsChange(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for _, cards := range [][]device.Address{{card("a")}, {card("a")}, {card("a"), card("b")}} {
			f.update(func() { f.listing.Cards = cards })
			_, err := f.List(t.Context())
			require.NoError(t, err)
			require.NoError(t, f.observe(t.Context(), "a"))
		}
		require.Equal(t, []int{0, 1, 2}, f.callers("List"))
		require.Equal(t, []int{0, 0, 3}, f.callers("Observe a"))
	})
}

func TestUnkillableListersDoNotPileUp(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.unkillable = true
		f.listing.Broken = []string{"b does not answer"}
		for range 3 {
			listing, err := f.List(t.Context())
			require.NoError(t, err)
			require.Equal(t, f.listing, listing)
		}
		require.Len(t, f.callers("Open"), 1)

		f.update(func() { f.listing.Broken = nil })
		f.exitAll()
		listing, err := f.List(t.Context())
		require.NoError(t, err)
		require.Empty(t, listing.Broken)
	})
}

func TestASlowStartIsNotAHang(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		time.AfterFunc(3*callTimeout, f.inject("Open", hangs))
		err := f.observe(gaveUp(), "a")
		require.Equal(t, device.Unloaded, device.KindOf(err))
		require.ErrorContains(t, err, "is still starting; run the fake daemon")
		require.NoError(t, f.observe(t.Context(), "b"))
		require.Len(t, f.callers("Open"), 1)
	})
}

func TestAStartThatNeverEndsIsNotRepeatedWhileItLasts(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.unkillable = true
		f.inject("Open", hangs)
		for range 3 {
			require.ErrorContains(t, f.observe(t.Context(), "a"), "did not start within 2m0s; run the fake daemon")
			time.Sleep(maxDelay)
		}
		require.Len(t, f.callers("Open"), 1)
	})
}

func TestFailedStartsBackOffUntilSomethingChanges(t *testing.T) {
	for name, change := range map[string]func(*testing.T, *fixture){
		"time passes": func(*testing.T, *fixture) { time.Sleep(firstDelay) },
		"the library appears": func(t *testing.T, f *fixture) {
			require.NoError(t, os.WriteFile(f.options.Vendor.Library(f.options.Host), nil, 0o644))
		},
		"the kernel driver is loaded": func(t *testing.T, f *fixture) {
			require.NoError(t, os.WriteFile(filepath.Join(f.options.Host.Proc, "devices"), []byte("195 fake\n"), 0o644))
		},
		"Kerf is resumed": func(t *testing.T, f *fixture) {
			require.NoError(t, Pause(t.Context(), f.options.Host))
			require.ErrorContains(t, f.observe(t.Context(), "a"), "kerf resume")
			require.NoError(t, Resume(f.options.Host))
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, f *fixture) {
				repair := f.inject("Open", findsNoDriver)
				for _, id := range []string{"a", "b", "c", "d", "a", "b"} {
					require.Equal(t, device.Unloaded, device.KindOf(f.observe(t.Context(), id)))
				}
				require.Len(t, f.callers("Open"), 3, "one start, and two retries before the first delay")
				repair()
				require.ErrorContains(t, f.observe(t.Context(), "a"), "not loaded")
				change(t, f)
				require.NoError(t, f.observe(t.Context(), "a"))
			})
		})
	}
}

func TestAProcessIsReplacedOnceItsDriverHasGone(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.inject("Create a", findsNoDriver)
		result, err := f.CreateAndObserve(t.Context(), device.Partition{Card: card("a")})
		require.NoError(t, err)
		require.Equal(t, device.Unloaded, result.Err.Kind)
		require.Empty(t, f.living())
	})
}

func TestACallThatKeepsCrashingBacksOffAlone(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		repair := f.inject("Observe a", crashes)
		for range 2 {
			require.ErrorContains(t, f.observe(t.Context(), "a"), "library ended")
		}
		began := time.Now()
		require.ErrorContains(t, f.observe(gaveUp(), "a"), "library ended")
		require.NoError(t, f.observe(t.Context(), "b"))
		require.NoError(t, f.Create(t.Context(), device.Partition{Card: card("a")}))
		require.Len(t, f.callers("Observe a"), 2)
		require.Zero(t, time.Since(began))

		repair()
		for range 2 {
			require.NoError(t, f.observe(t.Context(), "a"))
			require.Equal(t, firstDelay, time.Since(began))
		}
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	var b backoff
	var delays []time.Duration
	for range 10 {
		delays = append(delays, b.next/time.Millisecond)
		b.extend()
	}
	require.Equal(t, []time.Duration{0, 250, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000}, delays)
}

func TestObserveWaitsForAnotherKerfsChange(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		peer := newFixture(t, f.options.Host)
		f.unkillable = true
		f.inject("Create a", hangs)
		require.NoError(t, f.Create(t.Context(), device.Partition{Card: card("b")}))
		require.Error(t, f.Create(t.Context(), device.Partition{Card: card("a")}))

		require.NoError(t, peer.observe(t.Context(), "b"))
		require.Equal(t, device.Hung, device.KindOf(peer.observe(t.Context(), "a")))
		require.Empty(t, peer.callers("Observe a"))
		f.exitAll()
		require.NoError(t, peer.observe(t.Context(), "a"))
	})
}

func TestAnEventIsReportedOnce(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		require.Empty(t, f.alarms("a"))
		for _, code := range []uint64{79, 79, 48} {
			f.raise("a", code)
		}
		require.Empty(t, f.alarms("b"))
		require.Equal(t, []string{"79", "48"}, f.alarms("a"))
		require.Empty(t, f.alarms("a"))
	})
}

func TestAGivenUpProcessWatchesUntilItsSuccessorDoes(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		require.Empty(t, f.alarms("a"))
		f.inject("Observe b", hangs)
		letStart := f.inject("Open", hangs)
		require.Error(t, f.observe(t.Context(), "b"))
		time.Sleep(callTimeout)
		f.raise("a", 1)

		letStart()
		time.Sleep(time.Second + watchOverlap)
		require.Len(t, f.living(), 1)
		f.raise("a", 2)
		require.Equal(t, []string{"1", "2"}, f.alarms("a"))
	})
}

func TestADeadProcessIsReplacedWithoutACall(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		require.Empty(t, f.alarms("a"))
		f.exitAll()
		synctest.Wait()
		f.raise("a", 1)
		require.Equal(t, []string{"1"}, f.alarms("a"))
	})
}

func TestAMissingCapabilityIsRefused(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		_, selfTestErr := f.SelfTestInfo(t.Context(), card("a"))
		for want, err := range map[string]error{
			"the self-test":               selfTestErr,
			"switching modes":             f.SetMode(t.Context(), card("a"), "any"),
			"a claim's opaque parameters": f.ApplyConfig(t.Context(), device.Partition{Card: card("a")}),
		} {
			require.Equal(t, device.Refused, device.KindOf(err))
			require.EqualError(t, err, "Kerf does not support "+want+" on fake chips")
		}
		require.Len(t, f.callers("Open"), 1, "the process lives on")
	})
}
