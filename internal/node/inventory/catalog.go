package inventory

import (
	"context"
	"encoding/json"
	"maps"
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
// hardware and the configuration say. An allocated device must not leave the
// slices or change its cost, since the allocator would hand its counters out
// again. So such a change waits, across restarts too, until Commit.
type Catalog struct {
	path string
	// state is replaced, never changed, so readers need no lock.
	state   atomic.Pointer[Snapshot]
	writing sync.Mutex
	unsaved bool
}

// Snapshot is the catalog at one moment.
type Snapshot struct {
	Inventory
	// Retiring names, by card id, the devices that hold up a change.
	Retiring map[string][]string
	// wanted is what the cards would be if nothing held them up.
	wanted []device.Card
	// ignored are the cards that the configuration leaves alone. They are
	// remembered so that they are known when they no longer answer.
	ignored []device.Card
}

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
// is passed over: discovery replaces it.
func (c *Catalog) Reload() {
	var file catalogFile
	if data, err := os.ReadFile(c.path); err == nil && json.Unmarshal(data, &file) == nil && file.Version == catalogVersion {
		c.state.Store(&Snapshot{Inventory: Inventory{Cards: file.Cards}, ignored: file.Ignored})
	}
}

// Snapshot returns the present state. The same pointer means the same state.
func (c *Catalog) Snapshot() *Snapshot { return c.state.Load() }

// Find returns a published offer and its card.
func (c *Catalog) Find(name string) (device.Card, device.AllocatableDevice, bool) {
	return c.Snapshot().Find(name)
}

// Refresh asks the hardware, and applies each change that is safe at once. A
// card that does not answer keeps its shape.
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
		// One that cannot be identified may be any that is missing.
		there := len(listing.Broken) > 0 || lists(listing, old)
		if there && index(wanted, old.ID) < 0 && index(ignored, old.ID) < 0 {
			wanted = append(wanted, old)
		}
	}
	slices.SortFunc(ignored, func(a, b device.Card) int { return a.Compare(b.Address) })
	next := advance(published, wanted, nil)
	next.ignored = ignored
	c.store(ctx, next, found)
	return nil
}

// Discover is like the function of that name, but calls a card that does not
// answer by what the catalog knows of it. It changes nothing.
func (c *Catalog) Discover(ctx context.Context, backend device.Backend, config v1alpha1.Config) (Inventory, error) {
	return discover(ctx, backend, config, c.Snapshot().known())
}

func (s *Snapshot) known() []device.Card { return slices.Concat(s.Cards, s.ignored) }

// Commit changes the cards whose retiring devices no claim names, unless the
// catalog has changed since the snapshot in which they were checked.
func (c *Catalog) Commit(ctx context.Context, checked *Snapshot, cardIDs []string) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.Snapshot() == checked {
		next := advance(checked.Cards, checked.wanted, cardIDs)
		next.ignored = checked.ignored
		c.store(ctx, next, checked.Inventory)
	}
}

func (c *Catalog) store(ctx context.Context, next *Snapshot, found Inventory) {
	next.Problems, next.Misconfigured = found.Problems, found.Misconfigured
	current := c.Snapshot()
	if c.unsaved || !reflect.DeepEqual(current.Cards, next.Cards) || !reflect.DeepEqual(current.ignored, next.ignored) {
		data, err := json.Marshal(catalogFile{Version: catalogVersion, Cards: next.Cards, Ignored: next.ignored})
		if err == nil {
			err = durable.WriteFile(c.path, data, 0o600)
		}
		if c.unsaved = err != nil; c.unsaved {
			klog.FromContext(ctx).Error(err, "Cannot store the published cards; check that the node's disk is writable and has room")
		}
	}
	if !reflect.DeepEqual(current, next) {
		c.state.Store(next)
	}
}

// keepNames gives known cards the names that they have. A GPU is named after
// its minor number, which can change with the MIG mode. If that would leave a
// new card without a name, all take the hardware's.
func keepNames(listed []device.Address, published []device.Card) []device.Address {
	kept := slices.Clone(listed)
	names := map[string]bool{}
	for i, address := range kept {
		if j := index(published, address.ID); j >= 0 {
			kept[i] = published[j].Address
		}
		names[kept[i].Name] = true
	}
	if len(names) < len(kept) {
		return listed
	}
	return kept
}

func index(cards []device.Card, id string) int {
	return slices.IndexFunc(cards, func(card device.Card) bool { return card.ID == id })
}

// advance moves the published cards as far towards the wanted as is safe.
func advance(published, wanted []device.Card, cleared []string) *Snapshot {
	next := &Snapshot{Retiring: map[string][]string{}, wanted: wanted}
	for _, old := range published {
		var successor device.Card
		if i := index(wanted, old.ID); i >= 0 {
			successor = wanted[i]
		}
		if retiring := displaced(old, successor); len(retiring) > 0 && !slices.Contains(cleared, old.ID) {
			next.Retiring[old.ID] = retiring
			next.Cards = append(next.Cards, withNewOffers(old, successor))
		}
	}
	for _, card := range wanted {
		if !slices.ContainsFunc(next.Cards, func(other device.Card) bool { return clash(card, other) }) {
			next.Cards = append(next.Cards, card)
		}
	}
	slices.SortFunc(next.Cards, func(a, b device.Card) int { return a.Compare(b.Address) })
	return next
}

// withNewOffers returns a card that waits for some devices to retire, with the
// devices that its successor adds. Those can be served at once if they draw on
// the same counters, which keep them from overlapping the old.
func withNewOffers(old, successor device.Card) device.Card {
	if old.Static != successor.Static || !sameCosts(old.SharedCounters(), successor.SharedCounters()) {
		return old
	}
	old.Devices = slices.Clone(old.Devices)
	for _, dev := range successor.Devices {
		if !slices.ContainsFunc(old.Devices, func(o device.AllocatableDevice) bool { return o.DeviceName == dev.DeviceName }) {
			old.Devices = append(old.Devices, dev)
		}
	}
	return old
}

func sameCosts(a, b device.CounterSets) bool { return maps.EqualFunc(a, b, maps.Equal) }

func clash(a, b device.Card) bool {
	return a.ID == b.ID || a.Name == b.Name || slices.ContainsFunc(a.Chips, func(chip device.Chip) bool {
		return slices.ContainsFunc(b.Chips, func(other device.Chip) bool { return other.Name == chip.Name })
	})
}

// displaced names the devices of a card that its successor lacks or charges
// differently. With other counters, that is all of them.
func displaced(old, successor device.Card) (names []string) {
	sameBudget := sameCosts(old.SharedCounters(), successor.SharedCounters())
	for _, dev := range old.Devices {
		if !sameBudget || !slices.ContainsFunc(successor.Devices, func(o device.AllocatableDevice) bool {
			return o.DeviceName == dev.DeviceName && o.Static == dev.Static && sameCosts(o.ConsumesCounters, dev.ConsumesCounters)
		}) {
			names = append(names, dev.DeviceName)
		}
	}
	return names
}
