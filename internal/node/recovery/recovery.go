// Package recovery compares the node's journal with what the kubelet and the API
// server know. It adopts devices that pods hold but that have no record, and
// collects records whose claims are over but were never unprepared.
//
// This package only decides. Package claims makes each change, under its own locks.
package recovery

import (
	"context"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/node/claims/cdi"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// Manager is what recovery needs of a claims.Manager, which documents the methods.
type Manager interface {
	Records() ([]journal.Record, error)
	ParseCDIID(id string) (cdi.DeviceRef, bool)
	CompleteRef(ref cdi.DeviceRef, claim *resourceapi.ResourceClaim) (cdi.DeviceRef, error)
	LocalResults(claim *resourceapi.ResourceClaim) []resourceapi.DeviceRequestAllocationResult
	TakeSuspectedClaims() sets.Set[types.UID]

	Adopt(ctx context.Context, ref cdi.DeviceRef) error
	Abandon(ctx context.Context, claim journal.Claim, confirmOver func([]journal.Record) (bool, error)) error
	EndHold(ctx context.Context, record journal.Record) error
	FinishRelease(ctx context.Context, record journal.Record) error
}
