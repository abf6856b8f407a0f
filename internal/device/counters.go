package device

// Memory is the one counter and capacity that every device has, in bytes. Quota
// systems charge by it.
const Memory = "memory"

// MiB converts the unit that vendor libraries report into bytes.
const MiB = 1 << 20

// Counters are amounts by name, such as memory and multiprocessors.
type Counters map[string]int64

// Add adds other to c.
func (c Counters) Add(other Counters) {
	for name, amount := range other {
		c[name] += amount
	}
}

// CounterSets are counters by chip name. They express what a card has, what a device
// consumes, and what is left free.
type CounterSets map[string]Counters

// Add adds other to c.
func (c CounterSets) Add(other CounterSets) { c.add(other, 1) }

// Sub takes other from c. Amounts may fall below zero.
func (c CounterSets) Sub(other CounterSets) { c.add(other, -1) }

func (c CounterSets) add(other CounterSets, sign int64) {
	for chip, counters := range other {
		if c[chip] == nil {
			c[chip] = make(Counters, len(counters))
		}
		for name, amount := range counters {
			c[chip][name] += sign * amount
		}
	}
}

// Covers reports whether c, the free counters, has enough for a device that consumes wanted.
func (c CounterSets) Covers(wanted CounterSets) bool {
	for chip, counters := range wanted {
		free := c[chip]
		for name, amount := range counters {
			if amount > 0 && amount > free[name] {
				return false
			}
		}
	}
	return true
}

// ConflictsWith reports whether a device that consumes held is a reason why c, the
// free counters, does not cover wanted: it consumes a counter that has run short.
func (c CounterSets) ConflictsWith(held, wanted CounterSets) bool {
	for chip, counters := range wanted {
		for name, amount := range counters {
			short := amount > 0 && amount > c[chip][name]
			if short && held[chip][name] > 0 {
				return true
			}
		}
	}
	return false
}
