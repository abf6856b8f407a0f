package driver

import (
	"context"

	"github.com/kerf-dra/kerf/internal/node/recovery"
)

// syncClaims compares the journal with the CDI files, the kubelet and the API server.
// It adopts the devices that lack a record, and releases those whose claims are over.
func (l *leader) syncClaims(ctx context.Context) {
	l.errorLog.Report(ctx, "Cannot adopt from the CDI files", l.claims.AdoptFromCDIFiles(ctx))

	usage, err := l.askKubelet(ctx)
	l.errorLog.Report(ctx, "Cannot ask the kubelet", err)
	if err != nil {
		l.collector.ResetGracePeriods()
		return
	}
	l.state.SetUsage(usage)

	l.errorLog.Report(ctx, "Cannot adopt from the kubelet", recovery.AdoptRunning(ctx, l.claims, l.options.Client.ResourceV1(), usage))
	l.errorLog.Report(ctx, "Cannot collect claims", l.collector.Collect(ctx, usage))
	l.updateLeftovers(ctx)
}

// updateLeftovers stores the current leftovers, so that the publisher taints what they overlap.
func (l *leader) updateLeftovers(ctx context.Context) {
	l.leftoversMu.Lock()
	defer l.leftoversMu.Unlock()
	leftovers, err := l.collector.Leftovers()
	l.errorLog.Report(ctx, "Cannot tell which devices are left over", err)
	if err == nil {
		l.state.SetLeftovers(leftovers)
	}
}
