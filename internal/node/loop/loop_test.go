package loop

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
)

func TestUntilSuccessBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var seconds []float64
		require.NoError(t, UntilSuccess(t.Context(), time.Second, func(context.Context) bool {
			seconds = append(seconds, time.Since(began).Seconds())
			return len(seconds) == 7
		}))
		require.Equal(t, []float64{0, 1, 3, 7, 15, 31, 47}, seconds)
	})
}

func TestErrorLogLogsALastingErrorOnce(t *testing.T) {
	logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true)))
	ctx := klog.NewContext(t.Context(), logger)
	first, second := errors.New("first"), errors.New("second")
	var errorLog ErrorLog
	for _, err := range []error{first, first, second, second, nil, second} {
		errorLog.Report(ctx, "Cannot", err)
	}
	var logged []error
	for _, entry := range logger.GetSink().(ktesting.Underlier).GetBuffer().Data() {
		logged = append(logged, entry.Err)
	}
	require.Equal(t, []error{first, second, second}, logged)
}
