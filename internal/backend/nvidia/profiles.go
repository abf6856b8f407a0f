package nvidia

import (
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/internal/device"
)

// maxProfileIndex ends the search for profiles newer than go-nvml.
const maxProfileIndex = 256

// profile is a GPU instance profile.
type profile struct {
	nvml.GpuInstanceProfileInfo
	index int
	name  string
	// placements are sorted by start.
	placements []nvml.GpuInstancePlacement
}

// currentProfiles returns a GPU's profiles, given those that are known from
// earlier. The devices that Kerf has published must not change with the mode. So
// the known profiles are kept while MIG is off, and their names are always kept.
func currentProfiles(handle nvml.Device, mig migState, known []profile) ([]profile, error) {
	switch {
	case mig == migUnsupported:
		return nil, nil
	case mig == migOff && len(known) > 0:
		return known, nil
	}
	profiles, err := readProfiles(handle)
	if err != nil {
		return nil, err
	}
	for i, p := range profiles {
		if j := slices.IndexFunc(known, func(k profile) bool { return k.Id == p.Id }); j >= 0 {
			profiles[i].name = known[j].name
		}
	}
	return fillInNames(handle, profiles)
}

// readProfiles returns the profiles that NVML lists. It asks by index; every other
// call takes the profile's id, which differs between models.
//
// While MIG is off, a driver before 550 lists no profiles. NVML's header allows
// any driver to refuse their names then, which are left empty.
func readProfiles(handle nvml.Device) ([]profile, error) {
	var profiles []profile
	for index := range maxProfileIndex {
		info, ret := handle.GetGpuInstanceProfileInfo(index)
		if ret == nvml.ERROR_INVALID_ARGUMENT && index >= nvml.GPU_INSTANCE_PROFILE_COUNT {
			break
		}
		if absent(ret) {
			continue
		}
		if ret != nvml.SUCCESS {
			return nil, failure("read the MIG profiles", ret)
		}
		p := profile{GpuInstanceProfileInfo: info, index: index}
		switch named, ret := handle.GetGpuInstanceProfileInfoV(index).V2(); ret {
		case nvml.SUCCESS:
			p.name = strings.TrimPrefix(goString(named.Name[:]), "MIG ")
		case nvml.ERROR_NOT_SUPPORTED:
		default:
			return nil, failure("read a MIG profile's name", ret)
		}
		if p.placements, ret = handle.GetGpuInstancePossiblePlacements(&info); ret != nvml.SUCCESS {
			return nil, failure("read a MIG profile's placements", ret)
		}
		slices.SortFunc(p.placements, func(a, b nvml.GpuInstancePlacement) int { return int(a.Start) - int(b.Start) })
		if info.InstanceCount > 0 && len(p.placements) > 0 {
			profiles = append(profiles, p)
		}
	}
	return profiles, nil
}

// absent reports whether a query by profile index found no such profile.
func absent(ret nvml.Return) bool {
	return ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_INVALID_ARGUMENT
}

// goString converts a C string, whose characters are signed on some platforms.
func goString[C int8 | uint8](chars []C) string {
	bytes := make([]byte, len(chars))
	for i, c := range chars {
		bytes[i] = byte(c)
	}
	return unix.ByteSliceToString(bytes)
}

// deviceName names a partition as NVIDIA's DRA driver does. The id tells +me from -me.
func (p profile) deviceName(chip string, start uint32) string {
	label := strings.NewReplacer(".", "", "+", "-", ",", "-").Replace(strings.ToLower(p.name))
	return fmt.Sprintf("%s-mig-%s-%d-%d", chip, label, p.Id, start)
}

func (p profile) size() device.Size {
	return device.Size{
		Memory:  int64(p.MemorySizeMB) * device.MiB,
		Compute: int64(p.MultiprocessorCount),
		Special: strings.ContainsAny(p.name, "+-"),
	}
}

// locate finds a partition's profile and placement on the GPU.
func (g *gpu) locate(spec device.PartitionSpec) (profile, nvml.GpuInstancePlacement, error) {
	for _, p := range g.profiles {
		for _, placement := range p.placements {
			if p.name == spec.Profile && int(placement.Start) == spec.Placement {
				return p, placement, nil
			}
		}
	}
	return profile{}, nvml.GpuInstancePlacement{}, device.Refused.Errorf(
		"the NVIDIA driver no longer has profile %s at placement %d; delete the pod so that it is allocated anew", spec.Profile, spec.Placement)
}
