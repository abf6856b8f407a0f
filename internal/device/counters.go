package device

// Memory is the one counter and capacity that every device has, in bytes.
// Quota systems charge by it.
const Memory = "memory"

// MiB converts the unit that vendor libraries report into bytes.
const MiB = 1 << 20

// Counters are amounts by name.
type Counters map[string]int64

// Costs are counters by chip name: what a device takes, or what is left.
type Costs map[string]Counters

// Add adds other to c.
func (c Costs) Add(other Costs) { c.add(other, 1) }

// Sub takes other from c. Amounts may fall below zero.
func (c Costs) Sub(other Costs) { c.add(other, -1) }

func (c Costs) add(other Costs, sign int64) {
	for chip, counters := range other {
		if c[chip] == nil {
			c[chip] = make(Counters, len(counters))
		}
		for name, amount := range counters {
			c[chip][name] += sign * amount
		}
	}
}

// Covers reports whether c has enough left for cost.
func (c Costs) Covers(cost Costs) bool {
	for chip, counters := range cost {
		left := c[chip]
		for name, amount := range counters {
			if amount > 0 && amount > left[name] {
				return false
			}
		}
	}
	return true
}

// Blames reports whether held takes from a counter of which c has too little
// left for cost.
func (c Costs) Blames(held, cost Costs) bool {
	for chip, counters := range cost {
		for name, amount := range counters {
			if amount > 0 && amount > c[chip][name] && held[chip][name] > 0 {
				return true
			}
		}
	}
	return false
}
