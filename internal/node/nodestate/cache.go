package nodestate

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/recovery"
)

// Cache has the current Snapshot. Every write wakes the watchers.
type Cache struct {
	mu sync.Mutex
	// current shares its map and slices with readers, so a write replaces them.
	current Snapshot
	changed chan struct{}
}

// NewCache returns the cache of a node about which nothing is known.
func NewCache() *Cache {
	return &Cache{current: Snapshot{Cards: map[string]CardStatus{}}, changed: make(chan struct{})}
}

// Snapshot returns the current state.
func (c *Cache) Snapshot() Snapshot {
	snapshot, _ := c.Watch()
	return snapshot
}

// Watch returns the current state, and a channel that closes at the next write.
func (c *Cache) Watch() (Snapshot, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current, c.changed
}

func (c *Cache) update(change func(*Snapshot)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.current)
	close(c.changed)
	c.changed = make(chan struct{})
}

// Notify wakes the watchers after a change outside the cache, such as in the catalog.
func (c *Cache) Notify() { c.update(func(*Snapshot) {}) }

// SetLeading records whether this process leads the node.
func (c *Cache) SetLeading(leading bool) {
	c.update(func(s *Snapshot) { s.Leading = leading })
}

// SetUsage records an answer of the kubelet.
func (c *Cache) SetUsage(usage kubelet.Usage) {
	c.update(func(s *Snapshot) { s.Usage, s.UsageKnown = usage, true })
}

// SetLeftovers replaces the leftovers.
func (c *Cache) SetLeftovers(leftovers []recovery.Leftover) {
	c.update(func(s *Snapshot) { s.Leftovers = leftovers })
}

// SetCordonGaps replaces the cordon gaps.
func (c *Cache) SetCordonGaps(deviceNames []string) {
	c.update(func(s *Snapshot) { s.CordonGaps = deviceNames })
}

// SetCard records the outcome of a card's sync.
func (c *Cache) SetCard(cardID string, status CardStatus) {
	c.update(func(s *Snapshot) {
		if status.Absent() != s.Cards[cardID].Absent() {
			s.PresenceChangedAt = time.Now()
		}
		s.Cards = maps.Clone(s.Cards)
		s.Cards[cardID] = status
	})
}

// AddIncidents puts new incidents first, and drops those that have expired.
func (c *Cache) AddIncidents(added []Incident) {
	c.update(func(s *Snapshot) {
		s.Incidents = slices.DeleteFunc(slices.Concat(added, s.Incidents), Incident.expired)
	})
}

// ForgetIncidents drops a claim's incidents, so that the next claim of the same
// device starts healthy.
func (c *Cache) ForgetIncidents(claim types.UID) {
	ofClaim := func(incident Incident) bool { return incident.Claim == claim }
	c.update(func(s *Snapshot) { s.Incidents = slices.DeleteFunc(slices.Clone(s.Incidents), ofClaim) })
}
