package nvidia

import (
	"fmt"
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

// profileSuffixes has the ends of the names of the special profiles, by index.
var profileSuffixes = map[int]string{
	nvml.GPU_INSTANCE_PROFILE_1_SLICE_REV1:   "+me",
	nvml.GPU_INSTANCE_PROFILE_2_SLICE_REV1:   "+me",
	nvml.GPU_INSTANCE_PROFILE_1_SLICE_GFX:    "+gfx",
	nvml.GPU_INSTANCE_PROFILE_2_SLICE_GFX:    "+gfx",
	nvml.GPU_INSTANCE_PROFILE_3_SLICE_GFX:    "+gfx",
	nvml.GPU_INSTANCE_PROFILE_4_SLICE_GFX:    "+gfx",
	nvml.GPU_INSTANCE_PROFILE_1_SLICE_NO_ME:  "-me",
	nvml.GPU_INSTANCE_PROFILE_2_SLICE_NO_ME:  "-me",
	nvml.GPU_INSTANCE_PROFILE_1_SLICE_ALL_ME: "+me.all",
	nvml.GPU_INSTANCE_PROFILE_2_SLICE_ALL_ME: "+me.all",
}

// fillInNames works out the names that NVML would not give. It drops an unnamed
// profile that is newer than go-nvml, since that profile's suffix is unknown.
func fillInNames(handle nvml.Device, profiles []profile) (named []profile, err error) {
	var total int64
	for _, p := range profiles {
		if p.name == "" && p.index >= nvml.GPU_INSTANCE_PROFILE_COUNT {
			continue
		}
		if p.name == "" && total == 0 {
			if total, err = totalMemory(handle, profiles); err != nil {
				return nil, err
			}
		}
		if p.name == "" {
			p.name = p.computedName(total)
		}
		named = append(named, p)
	}
	return named, nil
}

// totalMemory returns the GPU's memory or, if the board reports none, that of its largest profile.
func totalMemory(handle nvml.Device, profiles []profile) (int64, error) {
	memory, ret := handle.GetMemoryInfo()
	if ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED {
		return 0, failure("read the memory size", ret)
	}
	return max(int64(memory.Total), capacity(profiles...)[device.Memory]), nil
}

// computedName follows the rule of NVIDIA's device plugin and DRA driver: the
// profile's share of the memory, rounded up to eighths, of the whole GiB that the
// GPU has. Their function in go-nvlib refuses 3g+gfx, and so is not used.
func (p profile) computedName(totalMemory int64) string {
	const gib = 1 << 30
	eighths := math.Ceil(8 * float64(p.size().Memory) / float64(totalMemory))
	gigabytes := math.Round(eighths / 8 * math.Ceil(float64(totalMemory)/gib))
	return fmt.Sprintf("%dg.%.0fgb%s", p.SliceCount, gigabytes, profileSuffixes[p.index])
}
