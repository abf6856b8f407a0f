package nvidia

import (
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// twins returns a twin for each of the devices that the settings let claims share.
func (b *backend) twins(devices []device.AllocatableDevice, settings v1alpha1.Settings) (twins []device.AllocatableDevice) {
	// A static GPU has no counters, so nothing would keep a device and its twin apart.
	if !ptr.Deref(settings.Shares.Enabled, true) || settings.Mode == v1alpha1.Static {
		return nil
	}
	for _, dev := range devices {
		// A board with unified memory has no amount to share out.
		wanted := dev.Capacity[device.Memory] > 0 && (dev.Whole() || v1alpha1.MatchesAny(settings.Shares.Profiles, dev.Profile))
		if !wanted {
			continue
		}
		enforcement := chooseEnforcement(b.host, dev, settings.Shares)
		if settings.Shares.Allows(enforcement.Memory) {
			twins = append(twins, dev.Twin(settings.Shares, enforcement))
		}
	}
	return twins
}
