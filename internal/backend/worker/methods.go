package worker

import (
	"context"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// To add a backend call, declare it here, with the Pool's method beside it.

// A Pool has the methods of every capability. Those that its vendor's backend
// lacks return a Refused error, except for SyncLimits and ReadLoad.
var (
	_ device.Partitioner  = (*Pool)(nil)
	_ device.ModeSwitcher = (*Pool)(nil)
	_ device.Configurer   = (*Pool)(nil)
	_ device.Limiter      = (*Pool)(nil)
	_ device.LoadReader   = (*Pool)(nil)
	_ device.SelfTester   = (*Pool)(nil)
)

// startMethod does nothing. Its reply says that the library has started, or why not.
var startMethod = register(method[device.Backend, none, none]{
	traits: traits{name: "Start"},
	run:    func(context.Context, device.Backend, input[none]) (none, error) { return none{}, nil },
})

// listMethod is called by Pool.List, in list.go.
var listMethod = register(method[device.Backend, none, device.Listing]{
	traits: traits{name: "List", needsNewProcess: true},
	run: func(ctx context.Context, b device.Backend, _ input[none]) (device.Listing, error) {
		return b.List(ctx)
	},
	leftHanging: func(listing device.Listing) bool { return len(listing.Broken) > 0 },
})

// watchMethod is called by the pool itself, in events.go.
var watchMethod = register(method[device.Watcher, none, none]{
	traits: traits{name: "Watch", feature: "events"},
	run: func(_ context.Context, b device.Watcher, in input[none]) (none, error) {
		return none{}, b.Watch(in.card, in.report)
	},
})

var describeMethod = register(method[device.Backend, v1alpha1.Config, device.Card]{
	traits: traits{name: "Describe"},
	run: func(ctx context.Context, b device.Backend, in input[v1alpha1.Config]) (device.Card, error) {
		return b.Describe(ctx, in.card, in.arg)
	},
})

// Describe implements device.Backend.
func (p *Pool) Describe(ctx context.Context, card device.Address, config v1alpha1.Config) (device.Card, error) {
	return describeMethod.call(ctx, p, card, config)
}

var observeMethod = register(method[device.Backend, none, device.Observation]{
	// All work on a card begins with Observe, so no other method needs to wait.
	traits: traits{name: "Observe", waitsForChanges: true},
	run: func(ctx context.Context, b device.Backend, in input[none]) (device.Observation, error) {
		return b.Observe(ctx, in.card)
	},
})

// Observe implements device.Backend.
func (p *Pool) Observe(ctx context.Context, card device.Address) (device.Observation, error) {
	return observeMethod.call(ctx, p, card, none{})
}

var checkMethod = register(method[device.Backend, v1alpha1.Config, device.Health]{
	traits: traits{name: "Check"},
	run: func(ctx context.Context, b device.Backend, in input[v1alpha1.Config]) (device.Health, error) {
		// Each check starts the watch for events, or restarts one that has broken.
		if watcher, ok := b.(device.Watcher); ok {
			if err := watcher.Watch(in.card, in.report); err != nil {
				return device.Health{}, err
			}
		}
		return b.Check(ctx, in.card, in.arg)
	},
})

// Check implements device.Backend. The health includes the card's events, even
// when it comes with an error.
func (p *Pool) Check(ctx context.Context, card device.Address, config v1alpha1.Config) (device.Health, error) {
	health, err := checkMethod.call(ctx, p, card, config)
	p.applyEvents(&health, card, config)
	return health, err
}

var editsMethod = register(method[device.Backend, device.Partition, device.Edits]{
	traits: traits{name: "Edits"},
	run: func(ctx context.Context, b device.Backend, in input[device.Partition]) (device.Edits, error) {
		return b.Edits(ctx, in.arg)
	},
})

// Edits implements device.Backend.
func (p *Pool) Edits(ctx context.Context, partition device.Partition) (device.Edits, error) {
	return editsMethod.call(ctx, p, partition.Card, partition)
}

var identifyMethod = register(method[device.Backend, device.Partition, v1alpha1.Identity]{
	traits: traits{name: "Identify"},
	run: func(ctx context.Context, b device.Backend, in input[device.Partition]) (v1alpha1.Identity, error) {
		return b.Identify(ctx, in.arg)
	},
})

// Identify implements device.Backend.
func (p *Pool) Identify(ctx context.Context, partition device.Partition) (v1alpha1.Identity, error) {
	return identifyMethod.call(ctx, p, partition.Card, partition)
}

var createMethod = register(method[device.Partitioner, device.Partition, none]{
	traits: traits{name: "Create", changesCard: true, feature: "partitions"},
	run: func(ctx context.Context, b device.Partitioner, in input[device.Partition]) (none, error) {
		return none{}, b.Create(ctx, in.arg)
	},
})

// Create implements device.Partitioner.
func (p *Pool) Create(ctx context.Context, partition device.Partition) error {
	_, err := createMethod.call(ctx, p, partition.Card, partition)
	return err
}

var createAndObserveMethod = register(method[device.Partitioner, device.Partition, device.CreateResult]{
	traits: traits{name: "CreateAndObserve", changesCard: true, feature: "partitions"},
	run: func(ctx context.Context, b device.Partitioner, in input[device.Partition]) (device.CreateResult, error) {
		return device.CreateAndObserve(ctx, b, in.arg)
	},
	errorIn: func(result device.CreateResult) *device.Error { return result.Err },
})

// CreateAndObserve is device.CreateAndObserve, in one call to a worker.
func (p *Pool) CreateAndObserve(ctx context.Context, partition device.Partition) (device.CreateResult, error) {
	return createAndObserveMethod.call(ctx, p, partition.Card, partition)
}

var destroyMethod = register(method[device.Partitioner, device.Partition, none]{
	traits: traits{name: "Destroy", changesCard: true, feature: "partitions"},
	run: func(ctx context.Context, b device.Partitioner, in input[device.Partition]) (none, error) {
		return none{}, b.Destroy(ctx, in.arg)
	},
})

// Destroy implements device.Partitioner.
func (p *Pool) Destroy(ctx context.Context, partition device.Partition) error {
	_, err := destroyMethod.call(ctx, p, partition.Card, partition)
	return err
}

var setModeMethod = register(method[device.ModeSwitcher, device.Mode, none]{
	traits: traits{name: "SetMode", changesCard: true, feature: "switching modes"},
	run: func(ctx context.Context, b device.ModeSwitcher, in input[device.Mode]) (none, error) {
		return none{}, b.SetMode(ctx, in.card, in.arg)
	},
})

// SetMode implements device.ModeSwitcher.
func (p *Pool) SetMode(ctx context.Context, card device.Address, mode device.Mode) error {
	_, err := setModeMethod.call(ctx, p, card, mode)
	return err
}

var applyConfigMethod = register(method[device.Configurer, device.Partition, none]{
	traits: traits{name: "ApplyConfig", changesCard: true, feature: "a claim's opaque parameters"},
	run: func(ctx context.Context, b device.Configurer, in input[device.Partition]) (none, error) {
		return none{}, b.ApplyConfig(ctx, in.arg)
	},
})

// ApplyConfig implements device.Configurer.
func (p *Pool) ApplyConfig(ctx context.Context, partition device.Partition) error {
	_, err := applyConfigMethod.call(ctx, p, partition.Card, partition)
	return err
}

var syncLimitsMethod = register(method[device.Backend, []device.Partition, none]{
	traits: traits{name: "SyncLimits", changesCard: true},
	run: func(ctx context.Context, b device.Backend, in input[[]device.Partition]) (none, error) {
		if limiter, ok := b.(device.Limiter); ok {
			return none{}, limiter.SyncLimits(ctx, in.card, in.arg)
		}
		return none{}, nil
	},
})

// SyncLimits implements device.Limiter. It does nothing for a backend whose limits need only Edits.
func (p *Pool) SyncLimits(ctx context.Context, card device.Address, partitions []device.Partition) error {
	_, err := syncLimitsMethod.call(ctx, p, card, partitions)
	return err
}

var selfTestInfoMethod = register(method[device.SelfTester, none, device.SelfTestInfo]{
	traits: traits{name: "SelfTestInfo", feature: "the self-test"},
	run: func(ctx context.Context, b device.SelfTester, in input[none]) (device.SelfTestInfo, error) {
		return b.SelfTestInfo(ctx, in.card)
	},
})

// SelfTestInfo implements device.SelfTester.
func (p *Pool) SelfTestInfo(ctx context.Context, card device.Address) (device.SelfTestInfo, error) {
	return selfTestInfoMethod.call(ctx, p, card, none{})
}
