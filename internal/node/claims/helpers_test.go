package claims_test

import (
	"context"
	"errors"
	"sync/atomic"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/claims/claimstest"
)

type node = claimstest.Node

const (
	whole     = claimstest.Whole
	small     = claimstest.Small
	large     = claimstest.Large
	overSmall = claimstest.OverSmall
	elsewhere = claimstest.Elsewhere

	sharedWhole = claimstest.SharedWhole
	sharedLarge = claimstest.SharedLarge
)

var (
	run         = claimstest.Run
	newClaim    = claimstest.Claim
	adminClaim  = claimstest.AdminClaim
	shareClaim  = claimstest.ShareClaim
	reallocated = claimstest.Reallocated

	errBroken = errors.New("the hardware is broken")
)

// failCreateOf makes the creation of one device fail.
func failCreateOf(n *node, deviceName string) {
	n.Hardware.Intercept(func(_ context.Context, call fake.Call) error {
		if call.Method == "Create" && call.DeviceName == deviceName {
			return errBroken
		}
		return nil
	})
}

// countCalls counts the calls of a method from now on, and has them return err.
func countCalls(n *node, method string, err error) *atomic.Int32 {
	var count atomic.Int32
	n.Hardware.Intercept(func(_ context.Context, call fake.Call) error {
		if call.Method != method {
			return nil
		}
		count.Add(1)
		return err
	})
	return &count
}

// acceptConfigs restarts Kerf with a vendor whose config is the text of the last opaque parameters.
func acceptConfigs(n *node) {
	n.Options.Vendor.ParseClaimConfig = func(
		configs []resourceapi.DeviceAllocationConfiguration, _ string, _ device.PartitionSpec,
	) (device.ClaimConfig, error) {
		return device.ClaimConfig(configs[len(configs)-1].Opaque.Parameters.Raw), nil
	}
	n.Restart()
}

func withConfig(claim *resourceapi.ResourceClaim, source resourceapi.AllocationConfigSource, text string) *resourceapi.ResourceClaim {
	opaque := &resourceapi.OpaqueDeviceConfiguration{Driver: fake.Driver, Parameters: runtime.RawExtension{Raw: []byte(text)}}
	config := resourceapi.DeviceAllocationConfiguration{Source: source}
	config.Opaque = opaque
	claim.Status.Allocation.Devices.Config = append(claim.Status.Allocation.Devices.Config, config)
	return claim
}

// lyingBackend reports success for some calls without doing their work.
type lyingBackend struct {
	*fake.Backend
	ignoreCreate, ignoreDestroy bool
	// emptyReadings is how many of the next readings show no partitions.
	emptyReadings int
}

func withLyingBackend(n *node) *lyingBackend {
	liar := &lyingBackend{Backend: n.Hardware}
	n.Options.Backend = liar
	n.Restart()
	return liar
}

func (l *lyingBackend) Create(ctx context.Context, p device.Partition) error {
	if l.ignoreCreate {
		return nil
	}
	return l.Backend.Create(ctx, p)
}

func (l *lyingBackend) CreateAndObserve(ctx context.Context, p device.Partition) (device.CreateResult, error) {
	return device.CreateAndObserve(ctx, l, p)
}

func (l *lyingBackend) Destroy(ctx context.Context, p device.Partition) error {
	if l.ignoreDestroy {
		return nil
	}
	return l.Backend.Destroy(ctx, p)
}

func (l *lyingBackend) Observe(ctx context.Context, card device.Address) (device.Observation, error) {
	observed, err := l.Backend.Observe(ctx, card)
	if l.emptyReadings > 0 {
		l.emptyReadings--
		observed.Instances = nil
	}
	return observed, err
}
