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
	"github.com/kerf-dra/kerf/internal/durable"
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
}

type catalogFile struct {
	Version int           `json:"version"`
	Cards   []device.Card `json:"cards"`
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
		c.state.Store(&Snapshot{Inventory: Inventory{Cards: file.Cards}})
	}
}

// Snapshot returns the present state. The same pointer means the same state.
func (c *Catalog) Snapshot() *Snapshot { return c.state.Load() }

// Find returns a published offer and its card.
func (c *Catalog) Find(name string) (device.Card, device.Offer, bool) { return c.Snapshot().Find(name) }

// Refresh asks the hardware, and applies each change that is safe at once. A
// card that does not answer keeps its shape.
func (c *Catalog) Refresh(ctx context.Context, backend device.Backend, config v1alpha1.Config) error {
	listing, err := backend.List(ctx)
	if err != nil {
		return err
	}
	listing.Cards = keepNames(listing.Cards, c.Snapshot().Cards)
	found := describe(ctx, backend, listing, config)

	c.writing.Lock()
	defer c.writing.Unlock()
	published := c.Snapshot().Cards
	wanted := found.Cards
	for _, old := range published {
		// One that cannot be identified may be any that is missing.
		there := len(listing.Broken) > 0 || slices.ContainsFunc(listing.Cards, func(a device.Address) bool { return a.ID == old.ID })
		if there && index(wanted, old.ID) < 0 {
			wanted = append(wanted, old)
		}
	}
	wanted = slices.DeleteFunc(wanted, func(card device.Card) bool { return card.Ignored })
	c.store(ctx, advance(published, wanted, nil), found)
	return nil
}

// Commit changes the cards whose retiring devices no claim names, unless the
// catalog has changed since the snapshot in which they were checked.
func (c *Catalog) Commit(ctx context.Context, checked *Snapshot, cardIDs []string) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.Snapshot() == checked {
		c.store(ctx, advance(checked.Cards, checked.wanted, cardIDs), checked.Inventory)
	}
}

func (c *Catalog) store(ctx context.Context, next *Snapshot, found Inventory) {
	next.Problems, next.Misconfigured = found.Problems, found.Misconfigured
	current := c.Snapshot()
	if c.unsaved || !reflect.DeepEqual(current.Cards, next.Cards) {
		data, err := json.Marshal(catalogFile{Version: catalogVersion, Cards: next.Cards})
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
			next.Cards = append(next.Cards, old)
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

func clash(a, b device.Card) bool {
	return a.ID == b.ID || a.Name == b.Name || slices.ContainsFunc(a.Chips, func(chip device.Chip) bool {
		return slices.ContainsFunc(b.Chips, func(other device.Chip) bool { return other.Name == chip.Name })
	})
}

// displaced names the devices of a card that its successor lacks or charges
// differently. With other counters, that is all of them.
func displaced(old, successor device.Card) (names []string) {
	sameCosts := func(a, b device.Costs) bool { return maps.EqualFunc(a, b, maps.Equal) }
	sameBudget := sameCosts(old.Budget(), successor.Budget())
	for _, offer := range old.Offers {
		if !sameBudget || !slices.ContainsFunc(successor.Offers, func(o device.Offer) bool {
			return o.Device == offer.Device && o.Static == offer.Static && sameCosts(o.Costs, offer.Costs)
		}) {
			names = append(names, offer.Device)
		}
	}
	return names
}
