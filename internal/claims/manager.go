// Package claims prepares and releases the devices of ResourceClaims.
//
// The hardware is the truth and the journal is intent: every change is
// recorded, then made, then read back. A claim's lock guards its records and
// its CDI file, and a card's lock guards its hardware and who is admitted to
// it. Whoever waits for both takes the claim's first.
package claims

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/claims/cdi"
	"github.com/kerf-dra/kerf/internal/claims/journal"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/lock"
)

// Catalog knows the devices that the node publishes.
type Catalog interface {
	Find(name string) (device.Card, device.Offer, bool)
}

// Backend is a backend whose calls can outlast their callers.
type Backend interface {
	device.Backend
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
	// Patience is how long a call keeps trying. Undoing a failed Prepare
	// may take a third as long again, and the kubelet waits 45 s in all.
	Patience time.Duration
}

// Manager serves the claims of one driver. It keeps no state in memory, so any
// number of them, in any processes, can work on one node.
type Manager struct {
	Options
	journal *journal.Journal
	specs   *cdi.Specs
	locks   *lock.Shared
}

// New returns a manager whose state is in the host's plugin directory.
func New(options Options) *Manager {
	return &Manager{
		Options: options,
		journal: journal.New(filepath.Join(options.Host.PluginDir, "journal")),
		specs:   cdi.New(options.CDIDir, options.Vendor.Driver),
		locks:   lock.NewShared(filepath.Join(options.Host.PluginDir, "claims.lock")),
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

func (m *Manager) bootID() (string, error) {
	id, err := os.ReadFile(filepath.Join(m.Host.Proc, "sys/kernel/random/boot_id"))
	if err != nil {
		return "", fmt.Errorf("%w; check --proc-root", err)
	}
	return strings.TrimSpace(string(id)), nil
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

// each runs do for every item at once, and returns all the errors.
func each[T any](items []T, do func(T) error) error {
	errs := make(chan error, len(items))
	for _, item := range items {
		go func() { errs <- do(item) }()
	}
	var all error
	for range items {
		all = errors.Join(all, <-errs)
	}
	return all
}
