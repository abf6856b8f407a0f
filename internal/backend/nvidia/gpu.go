package nvidia

import (
	"sync"
	"time"

	nvlib "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

// gpu is what is known of a GPU, valid while its MIG mode stays the same. It is cached
// because finding a handle by UUID can take seconds on a busy node.
type gpu struct {
	nvlib.Device
	uuid, product string
	mig           migState
	// profiles is empty on a GPU without MIG, and where the driver has never
	// listed them: see readProfiles.
	profiles []profile
	counters device.Counters
	// computeProfiles is by profile id, and filled as instances are met.
	computeProfiles map[uint32][]nvml.ComputeInstanceProfileInfo
	// migUUIDs is filled as MPS daemons need it, and emptied when an instance is created.
	migUUIDs map[instanceKey]string
	// profilesStored says that the plugin directory has the profiles.
	profilesStored bool
	// switchedAt is when this process saw the mode change, or zero.
	switchedAt time.Time
	// lastHolders is the last search for the processes that hold the GPU.
	lastHolders holderSearch
}

// instanceKey tells a GPU instance from those that had its id before.
type instanceKey struct{ id, profileID, start uint32 }

// migState is a GPU's current MIG mode.
type migState int

const (
	migUnsupported migState = iota
	migOff
	migOn
)

func readMIGState(handle nvml.Device) (migState, nvml.Return) {
	current, _, ret := handle.GetMigMode()
	switch {
	case ret == nvml.ERROR_NOT_SUPPORTED:
		return migUnsupported, nvml.SUCCESS
	case current == nvml.DEVICE_MIG_ENABLE:
		return migOn, ret
	}
	return migOff, ret
}

// gpuState is what the backend keeps for one GPU. Unlike gpu, it outlasts a switch of mode.
type gpuState struct {
	mu  sync.Mutex
	gpu *gpu
	// report is nil until the GPU is watched, and listener until that succeeds.
	report   func(device.Event)
	listener *listener
}

func (b *backend) state(card device.Address) *gpuState {
	s, _ := b.states.LoadOrStore(card.ID, &gpuState{})
	return s.(*gpuState)
}

// gpu returns a GPU as it is in its present mode.
func (b *backend) gpu(card device.Address) (*gpu, error) {
	s := b.state(card)
	s.mu.Lock()
	defer s.mu.Unlock()
	err := b.refresh(s, card)
	return s.gpu, err
}

// refresh opens the GPU again if Kerf or anyone else has switched its mode.
// NVML's header says that a switch may unbind the device, and that profiles hold
// only while the mode lasts. The caller holds the state's mutex.
func (b *backend) refresh(s *gpuState, card device.Address) error {
	if s.gpu != nil {
		mig, ret := readMIGState(s.gpu.Device)
		staleHandle := ret == nvml.ERROR_INVALID_ARGUMENT
		if ret != nvml.SUCCESS && !staleHandle {
			return failure("read the MIG mode", ret)
		}
		profilesMissing := mig == migOn && len(s.gpu.profiles) == 0 && !isGuest(s.gpu.Device)
		if !staleHandle && mig == s.gpu.mig && !profilesMissing {
			return nil
		}
	}
	g, err := b.openGPU(card, s.gpu)
	if err != nil {
		return err
	}
	s.gpu = g
	if s.report != nil {
		_ = b.listen(s) // the next Watch tries again, and returns the error
	}
	return nil
}

// openGPU reads a GPU. The previous reading is nil the first time.
func (b *backend) openGPU(card device.Address, previous *gpu) (*gpu, error) {
	handle, ret := b.nvml.DeviceGetHandleByUUID(card.ID)
	if ret == nvml.ERROR_NOT_FOUND {
		ret = nvml.ERROR_GPU_IS_LOST
	}
	if ret != nvml.SUCCESS {
		return nil, failure("open "+card.ID, ret)
	}
	wrapped, err := b.nvlib.NewDevice(handle)
	if err != nil {
		return nil, err
	}
	g := &gpu{
		Device: wrapped, uuid: card.ID,
		computeProfiles: map[uint32][]nvml.ComputeInstanceProfileInfo{}, migUUIDs: map[instanceKey]string{},
	}
	if g.product, ret = handle.GetName(); ret != nvml.SUCCESS {
		return nil, failure("read the product name", ret)
	}
	if g.mig, ret = readMIGState(handle); ret != nvml.SUCCESS {
		return nil, failure("read the MIG mode", ret)
	}
	known := b.storedProfiles(card.ID)
	if previous != nil {
		g.switchedAt = time.Now()
		if len(known) == 0 {
			known = previous.profiles
		}
	}
	if g.profiles, err = currentProfiles(handle, g.mig, known); err != nil {
		return nil, err
	}
	g.counters = sharedCounters(g.profiles)
	return g, nil
}
