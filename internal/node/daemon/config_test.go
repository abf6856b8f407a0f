package daemon

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/record"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/config"
)

const interval = 5 * time.Second

func newReloader(t *testing.T, labels nodeLabels) (r *configReloader, events chan string, write func(rules string)) {
	dir := t.TempDir()
	source := &config.Source{Path: filepath.Join(dir, "config.yaml"), LastGood: filepath.Join(dir, "config.json"), Labels: labels}
	recorder := record.NewFakeRecorder(10)
	return &configReloader{source: source, events: recorder, nodeName: "node"}, recorder.Events, func(rules string) {
		require.NoError(t, os.WriteFile(source.Path, []byte("{apiVersion: kerf.dev/v1alpha1, kind: Config, rules: ["+rules+"]}"), 0o644))
	}
}

// pass lets time pass, and waits for the work that has come due.
func pass(d time.Duration) {
	synctest.Wait()
	time.Sleep(d)
	synctest.Wait()
}

func TestAnInvalidFileIsReportedOnceAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, events, write := newReloader(t, nil)
		write("{order: spread}")
		require.NoError(t, r.start(t.Context(), interval))
		synctest.Wait()

		write("{order: random}")
		pass(3 * interval)
		require.Len(t, events, 1)
		require.Contains(t, <-events, "InvalidConfig")
		require.Equal(t, v1alpha1.Spread, r.source.Current().Order())

		write("{order: fixed}")
		pass(interval)
		require.Equal(t, v1alpha1.Fixed, r.source.Current().Order())
	})
}

func TestAnInvalidFirstFileStopsTheStart(t *testing.T) {
	r, events, write := newReloader(t, nil)
	write("{order: random}")
	require.ErrorContains(t, r.start(t.Context(), interval), "rules[0].order")
	require.Empty(t, events)
}

func TestTheStartWaitsForTheLabelsThatRulesNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var known atomic.Bool
		r, events, write := newReloader(t, func() (map[string]string, bool) { return map[string]string{"pool": "a"}, known.Load() })
		write("{match: {nodeLabels: {pool: a}}, order: spread}")
		time.AfterFunc(time.Second, func() { known.Store(true) })
		require.NoError(t, r.start(t.Context(), interval))
		require.Equal(t, v1alpha1.Spread, r.source.Current().Order())
		require.Empty(t, events)
	})
}
