package main

import (
	"math/rand/v2"
	"slices"
)

// size is a profile, and the compute units that it counts for.
type size struct {
	profile string
	units   int
}

// job asks for devices of one size, on one node.
type job struct {
	size
	count             int
	arrival, lifetime float64
}

// mix is a kind of node, and how often each size is asked for.
type mix struct {
	// name is as in docs/reference/performance.md.
	name   string
	models string
	// units is the node's capacity.
	units   int
	sizes   []size
	weights []int
	// target is the most that Kerf may reject, as a share of what the baseline rejects.
	target float64
}

var h100Sizes = []size{{"1g.10gb", 1}, {"1g.20gb", 1}, {"2g.20gb", 2}, {"3g.40gb", 3}, {"4g.40gb", 4}, {"7g.80gb", 7}}

func h100Mix(name string, target float64, weights ...int) mix {
	return mix{name: "H100, " + name, models: "h100-80:8", units: 56, sizes: h100Sizes, weights: weights, target: target}
}

// quartersMix has pods that ask for a quarter, a half or all of a chip.
func quartersMix(name, model, quarter, half, all string) mix {
	return mix{name: name, models: model + ":8", units: 32, sizes: []size{{quarter, 1}, {half, 2}, {all, 4}}, weights: []int{4, 2, 1}}
}

var (
	h100Mixes = []mix{
		h100Mix("all sizes equally", 0.85, 1, 1, 1, 1, 1, 1),
		h100Mix("mostly small", 0.85, 50, 10, 20, 10, 7, 3),
		h100Mix("small and medium", 0.85, 40, 0, 20, 20, 20, 0),
		h100Mix("only 1g and 4g", 0.85, 3, 0, 0, 0, 1, 0),
		h100Mix("mostly large", 0.90, 32, 0, 280, 389, 971, 1406),
	}
	// typicalMix is the one on which the scheduler's speed has a target.
	typicalMix = h100Mixes[1]
	otherMixes = []mix{
		quartersMix("A30", "a30", "1g.6gb", "2g.12gb", "4g.24gb"),
		quartersMix("RTX PRO 6000", "rtx-pro-6000", "1g.24gb", "2g.48gb", "4g.96gb"),
		quartersMix("Ascend 910B3", "910b3", "vir05_1c_16g", "vir10_3c_32g", whole),
	}
)

// offeredLoad is the share of the node that would be in use if nothing were rejected.
const offeredLoad = 0.7

// jobs returns Poisson arrivals with exponential lifetimes of mean 1, which
// would keep so many units busy.
func (m mix) jobs(seed uint64, count int, busy float64) []job {
	var deck []size
	units := 0
	for i, weight := range m.weights {
		for range weight {
			deck, units = append(deck, m.sizes[i]), units+m.sizes[i].units
		}
	}
	rate := busy * float64(len(deck)) / float64(units)
	random := rand.New(rand.NewPCG(seed, 0))
	jobs, now := make([]job, count), 0.0
	for i := range jobs {
		now += random.ExpFloat64() / rate
		jobs[i] = job{deck[random.IntN(len(deck))], 1, now, random.ExpFloat64()}
	}
	return jobs
}

// inBursts makes each run of so many jobs arrive with its first. A size below 2 changes nothing.
func inBursts(jobs []job, size int) []job {
	jobs = slices.Clone(jobs)
	for burst := range slices.Chunk(jobs, max(size, 1)) {
		for i := range burst {
			burst[i].arrival = burst[0].arrival
		}
	}
	return jobs
}
