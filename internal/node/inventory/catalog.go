package inventory

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

const catalogVersion = 1

// Catalog is the cards as they are published, which can lag behind what the
// hardware and the configuration say. An allocated device must not leave the slices
// or change the counters that it consumes, since the scheduler would hand those out
// again. Nor may a twin shrink below its shares, or change how they are limited. So such
// a change waits, across restarts too, until Commit.
type Catalog struct {
	path string
	// state is replaced, never changed, so readers need no lock.
	state   atomic.Pointer[Snapshot]
	writing sync.Mutex
	// unsaved says that the last write of the file failed.
	unsaved bool
}

// Snapshot is the catalog at one moment.
type Snapshot struct {
	Inventory
	// Retiring names, by card ID, the devices that must go before the card can change.
	Retiring map[string][]string
	// wanted is what the cards would be if no device had to retire first.
	wanted []device.Card
	// ignored are the cards that the configuration leaves alone. They are
	// remembered so that they are known when they no longer answer.
	ignored []device.Card
}

// catalogFile is cards.json. The JSON names in device.Card are part of its format.
type catalogFile struct {
	Version int           `json:"version"`
	Cards   []device.Card `json:"cards"`
	Ignored []device.Card `json:"ignored,omitempty"`
}

// OpenCatalog returns the catalog that was last stored in a plugin directory.
func OpenCatalog(pluginDir string) *Catalog {
	c := &Catalog{path: filepath.Join(pluginDir, "cards.json")}
	c.state.Store(&Snapshot{})
	c.Reload()
	return c
}

// Reload takes up what another process has stored. A file that cannot be read
// is ignored, and discovery replaces it.
func (c *Catalog) Reload() {
	data, err := os.ReadFile(c.path)
	if err != nil {
		return
	}
	var file catalogFile
	if err := json.Unmarshal(data, &file); err != nil || file.Version != catalogVersion {
		return
	}
	c.state.Store(&Snapshot{Inventory: Inventory{Cards: file.Cards}, ignored: file.Ignored})
}

// Snapshot returns the present state. The same pointer means the same state.
func (c *Catalog) Snapshot() *Snapshot { return c.state.Load() }

// Find returns a published device and its card.
func (c *Catalog) Find(name string) (device.Card, device.AllocatableDevice, bool) {
	return c.Snapshot().Find(name)
}

// Refresh asks the hardware, and applies each change that is safe at once. A
// card that does not answer keeps its devices.
func (c *Catalog) Refresh(ctx context.Context, backend device.Backend, config v1alpha1.Config) error {
	listing, err := backend.List(ctx)
	if err != nil {
		return err
	}
	known := c.Snapshot().known()
	listing.Cards = keepNames(listing.Cards, known)
	var ignored []device.Card
	ignored, listing.Broken = ignoredAmongBroken(listing, known, config)
	found := describe(ctx, backend, listing, config, known)

	c.writing.Lock()
	defer c.writing.Unlock()
	published := c.Snapshot().Cards
	var wanted []device.Card
	for _, card := range found.Cards {
		if card.Ignored {
			ignored = append(ignored, identityOf(card))
		} else {
			wanted = append(wanted, card)
		}
	}
	for _, old := range published {
		// A broken card cannot be identified, so it may be any card that is not listed.
		mayBePresent := len(listing.Broken) > 0 || lists(listing, old)
		if mayBePresent && !hasCard(wanted, old.ID) && !hasCard(ignored, old.ID) {
			wanted = append(wanted, old)
		}
	}
	slices.SortFunc(ignored, func(a, b device.Card) int { return a.Compare(b.Address) })
	next := transition(published, wanted, nil)
	next.ignored = ignored
	c.store(ctx, next, found)
	return nil
}

// Discover is like the function Discover, but uses what the catalog knows to name a
// card that does not answer. It changes nothing.
func (c *Catalog) Discover(ctx context.Context, backend device.Backend, config v1alpha1.Config) (Inventory, error) {
	return discover(ctx, backend, config, c.Snapshot().known())
}

func (s *Snapshot) known() []device.Card { return slices.Concat(s.Cards, s.ignored) }

// Commit applies the waiting changes of these cards. The caller has checked that no
// claim has their retiring devices. If the catalog has changed since the snapshot that
// was checked, Commit does nothing.
func (c *Catalog) Commit(ctx context.Context, checked *Snapshot, cardIDs []string) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.Snapshot() == checked {
		next := transition(checked.Cards, checked.wanted, cardIDs)
		next.ignored = checked.ignored
		c.store(ctx, next, checked.Inventory)
	}
}

// store makes next the current state, with the problems of found. It writes the file
// and replaces the snapshot only if they would change.
func (c *Catalog) store(ctx context.Context, next *Snapshot, found Inventory) {
	next.Problems, next.Misconfigured = found.Problems, found.Misconfigured
	current := c.Snapshot()
	if c.unsaved || !reflect.DeepEqual(current.Cards, next.Cards) || !reflect.DeepEqual(current.ignored, next.ignored) {
		data, err := json.Marshal(catalogFile{Version: catalogVersion, Cards: next.Cards, Ignored: next.ignored})
		if err == nil {
			err = durable.WriteFile(c.path, data, 0o600)
		}
		c.unsaved = err != nil
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot store the published cards; check that the node's disk is writable and has room")
		}
	}
	if !reflect.DeepEqual(current, next) {
		c.state.Store(next)
	}
}
