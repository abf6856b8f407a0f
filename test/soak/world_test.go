package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

// phase is what the kubelet knows of a claim.
type phase string

const (
	pending phase = "pending" // no Prepare has succeeded
	running phase = "running"
	ending  phase = "ending" // no Unprepare has succeeded
)

// claim is an allocated claim and its pod.
type claim struct {
	*resourceapi.ResourceClaim
	phase phase
	// forceDeleted hides it from the scheduler and from PodResources.
	forceDeleted bool
	holdings     []*holding
}

// holding is one device of a claim.
type holding struct {
	card   device.Card
	device device.AllocatableDevice
	// ids are all the CDI ids that containers were given for it.
	ids []string
	// serial is that of the partition that the pod has, or 0 if it has none.
	serial uint64
	// share is set if the device is a twin.
	share share
}

func (h *holding) String() string { return device.AllocatedName(h.device.DeviceName, h.share.id) }

// matches reports whether a partition is what the device stands for.
func (h *holding) matches(p sim.Partition) bool {
	return slices.Contains(h.device.Chips, p.Chip) && h.device.Profile == p.Profile &&
		(h.device.Placement == p.Start || len(h.device.IDs) > 0)
}

// bootPhase is how far a host that replays partitions has come since its reboot.
type bootPhase int

const (
	booted bootPhase = iota
	awaitingReplay
	inGrace
)

// world is a node, the driver on it, and the model of what should be true.
type world struct {
	*rig.Rig
	t         *testing.T
	random    *rand.Rand
	scheduler *rig.Scheduler
	journal   *journal.Journal
	kerf      *kerf
	cluster   *cluster
	limits    limits

	claims []*claim
	// byHand and replayed are the partitions that Kerf did not make, by serial.
	byHand, replayed map[uint64]sim.Partition
	boot             bootPhase
	// atReboot is what existed then, and byHandAtReboot the operator's part.
	atReboot       []sim.Partition
	byHandAtReboot map[uint64]sim.Partition
	// noKills is set once no process may die any more.
	noKills bool

	step    int
	counts  map[string]int
	history history
}

func newWorld(t *testing.T, hardware, rule string, seed uint64) *world {
	r := rig.New(t, hardware, rule)
	r.Backend.Close()
	w := &world{
		Rig: r, t: t, random: rand.New(rand.NewPCG(seed, 0)), scheduler: r.Scheduler(), journal: journal.New(r.JournalPath()),
		byHand: map[uint64]sim.Partition{}, replayed: map[uint64]sim.Partition{}, counts: map[string]int{},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d, step %d:\n%s\nhardware: %+v", seed, w.step, w.history.String(), w.Carved())
		}
		w.kerf.killWorkers()
	})
	w.cluster = newCluster(r, t)
	w.start(nil)
	return w
}

// stepping is held for reading during a step, so that the process can be
// measured with all worlds at rest.
var stepping sync.RWMutex

// run does that many operations, and checks after each.
func (w *world) run(steps int) {
	for end := w.step + steps; w.step < end; {
		w.try(w.chooseOperation())
	}
}

func (w *world) try(op operation) {
	stepping.RLock()
	defer stepping.RUnlock()
	if op.do(w) {
		w.counts[op.name]++
		w.check()
		w.step++
	}
}

func (w *world) note(format string, args ...any) {
	w.history.add(fmt.Sprintf("%d: %s", w.step, fmt.Sprintf(format, args...)))
}

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

func pick[T any](w *world, items []T) T { return items[w.random.IntN(len(items))] }

// pickClaim returns nil if no claim is wanted.
func (w *world) pickClaim(wanted func(*claim) bool) *claim {
	candidates := slices.DeleteFunc(slices.Clone(w.claims), func(c *claim) bool { return !wanted(c) })
	if len(candidates) == 0 {
		return nil
	}
	return pick(w, candidates)
}

// holdings ranges over the devices of all claims.
func (w *world) holdings(yield func(*claim, *holding) bool) {
	for _, c := range w.claims {
		for _, h := range c.holdings {
			if !yield(c, h) {
				return
			}
		}
	}
}

// holdingsOf returns copies of what the wanted claims have.
func (w *world) holdingsOf(wanted func(*claim) bool) (held []*holding) {
	for c, h := range w.holdings {
		if wanted(c) {
			held = append(held, new(*h))
		}
	}
	return held
}

func (w *world) byHandOn(card device.Card) (count int) {
	for _, p := range w.byHand {
		if card.HasChip(p.Chip) {
			count++
		}
	}
	return count
}

// history keeps the last lines of the test's and the driver's log.
type history struct {
	mu    sync.Mutex
	lines []string
}

func (h *history) add(line string) {
	const kept = 60
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lines = append(h.lines[max(0, len(h.lines)-kept):], line)
}

func (h *history) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.lines, "\n")
}
