// Package claims prepares and releases the devices of ResourceClaims.
//
// The hardware is the truth and the journal is intent: every change is
// recorded, then made, then read back. A claim's lock guards its records and
// its CDI file, and a card's lock guards its hardware and who is admitted to
// it. Whoever waits for both takes the claim's first.
package claims

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/cdi"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/util/lock"
)

// Catalog knows the devices that the node publishes.
type Catalog interface {
	Find(name string) (device.Card, device.AllocatableDevice, bool)
}

// Backend is a backend whose calls can outlast their callers.
type Backend interface {
	List(ctx context.Context) (device.Listing, error)
	Observe(ctx context.Context, card device.Address) (device.Observation, error)
	Edits(ctx context.Context, p device.Partition) (device.Edits, error)
	Destroy(ctx context.Context, p device.Partition) error
	SetMode(ctx context.Context, card device.Address, mode device.Mode) error
	ApplyConfig(ctx context.Context, p device.Partition) error
	Create(ctx context.Context, p device.Partition) error
	// CreateAndObserve does what device.Carve does.
	CreateAndObserve(ctx context.Context, p device.Partition) (device.CreateResult, error)
	// WhenIdle calls done once no call can still take effect on the card.
	WhenIdle(card device.Address, done func())
}

// Options configure a Manager.
type Options struct {
	Vendor   device.Vendor
	Host     device.Host
	NodeName string
	CDIDir   string
	Backend  Backend
	Catalog  Catalog
	// PrepareTimeout is how long a call keeps trying. Undoing a failed Prepare
	// may take a third as long again, and the kubelet waits 45 s in all.
	PrepareTimeout time.Duration
	// GracePeriod is how long a claim must be over before it is collected, and how
	// long after a reboot the host may replay partitions.
	GracePeriod time.Duration
	// RetryInterval is the first wait before Reconcile tries a failed carve or
	// switch of mode again. Each failure doubles the wait, up to maxBackoff times.
	RetryInterval time.Duration
	// Warn tells a claim's owner of something that happened to it.
	Warn func(claim journal.Claim, reason, message string)
}

// Manager serves the claims of one driver. Nothing that it keeps in memory is
// needed for safety, so any number of them, in any processes, can work on one node.
type Manager struct {
	options Options
	journal *journal.Journal
	specs   *cdi.Specs
	locks   *lock.Shared

	withdrawing lock.Local
	blockages   blockages
	released    recentlyReleased
	failures    carveFailures
	// retries spaces out Reconcile's trials and switches of mode.
	retries *flowcontrol.Backoff
	// suspects has the UIDs of the claims that may have lost their allocation
	// although the kubelet lists them. The Collector asks about those too.
	suspects sync.Map
}

const maxBackoff = 24

// New returns a manager whose state is in the host's plugin directory.
func New(options Options) *Manager {
	return &Manager{
		options: options,
		journal: journal.New(filepath.Join(options.Host.PluginDir, "journal")),
		specs:   cdi.New(options.CDIDir, options.Vendor.Driver),
		locks:   lock.NewShared(filepath.Join(options.Host.PluginDir, "claims.lock")),
		retries: flowcontrol.NewBackOff(options.RetryInterval, maxBackoff*options.RetryInterval),
	}
}

// validUID admits only what is safe in a file name and a CDI id.
var validUID = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z-]{0,63}$`)

func claimLock(uid types.UID) string { return "claim/" + string(uid) }

func (m *Manager) lockClaim(ctx context.Context, uid types.UID) (unlock func(), err error) {
	if !validUID.MatchString(string(uid)) {
		return nil, fmt.Errorf("%q is not a claim's UID", uid)
	}
	if unlock, err = m.locks.Lock(ctx, claimLock(uid)); err != nil {
		return nil, fmt.Errorf("wait for other work on the claim: %w", err)
	}
	return unlock, nil
}

// LockJournalFormat keeps older versions of Kerf off the journal until withdraw is called.
func (m *Manager) LockJournalFormat() (withdraw func(), err error) { return m.journal.Announce() }

// Records returns all the records in the journal.
func (m *Manager) Records() ([]journal.Record, error) { return m.journal.All() }

// Prepared returns the records of the devices that containers may have.
func (m *Manager) Prepared() ([]journal.Record, error) {
	records, err := m.journal.All()
	return slices.DeleteFunc(records, func(r journal.Record) bool { return r.Phase != journal.Prepared }), err
}

// AllocatedDevices returns the names of the devices that a claim has.
func (m *Manager) AllocatedDevices() (sets.Set[string], error) {
	return m.devices(func(r journal.Record) bool { return r.Phase != journal.Releasing })
}

// CounterConsumers returns those of them that take room.
func (m *Manager) CounterConsumers() (sets.Set[string], error) {
	return m.devices(func(r journal.Record) bool { return r.Phase != journal.Releasing && !r.Admin })
}

func (m *Manager) devices(wanted func(journal.Record) bool) (sets.Set[string], error) {
	records, err := m.journal.All()
	names := sets.New[string]()
	for _, record := range records {
		if wanted(record) {
			names.Insert(record.Partition.DeviceName)
		}
	}
	return names, err
}

const (
	firstPause = 20 * time.Millisecond
	lastPause  = time.Second
)

// retry repeats attempt until it succeeds, is refused, or ctx ends. Failing a
// Prepare costs the pod a minute or more, so almost anything is worth it.
func retry(ctx context.Context, attempt func() error) error {
	var cause error
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		err := attempt()
		if err == nil || device.KindOf(err) == device.Refused {
			return err
		}
		// An attempt that the deadline cut short says less than the last.
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		klog.FromContext(ctx).V(2).Info("Attempt failed", "err", err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return cause
		}
	}
}
