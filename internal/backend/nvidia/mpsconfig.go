package nvidia

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-dra/kerf/internal/backend/nvidia/mps"
	"github.com/kerf-dra/kerf/internal/device"
)

// mpsConfig is the part of NVIDIA's opaque configuration that limits each process of a claim.
type mpsConfig struct {
	ThreadPercentage int                          `json:"defaultActiveThreadPercentage"`
	Memory           *resource.Quantity           `json:"defaultPinnedDeviceMemoryLimit"`
	DeviceMemory     map[string]resource.Quantity `json:"defaultPerDevicePinnedMemoryLimit"`
	MultiUser        bool                         `json:"multiUser"`
}

// settings checks the configuration, which may be nil, and returns it as a daemon takes it.
func (c *mpsConfig) settings() (s mps.Settings, err error) {
	if c == nil {
		return s, nil
	}
	if c.ThreadPercentage < 0 || c.ThreadPercentage > 100 {
		return s, fmt.Errorf("defaultActiveThreadPercentage is %d; write a number from 0 to 100", c.ThreadPercentage)
	}
	s = mps.Settings{MultiUser: c.MultiUser, ThreadPercentage: c.ThreadPercentage, DeviceMemoryMiB: map[string]int64{}}
	if c.Memory != nil {
		s.MemoryMiB, err = pinnedLimit("defaultPinnedDeviceMemoryLimit", *c.Memory)
	}
	for key, quantity := range c.DeviceMemory {
		limit, invalid := pinnedLimit(fmt.Sprintf("defaultPerDevicePinnedMemoryLimit for %q", key), quantity)
		s.DeviceMemoryMiB[key], err = limit, errors.Join(err, invalid)
	}
	return s, err
}

func pinnedLimit(field string, quantity resource.Quantity) (mib int64, err error) {
	// Value would overflow for a quantity such as 1e30.
	if bytes := quantity.AsApproximateFloat64(); bytes >= device.MiB && bytes < 1<<53 {
		return int64(bytes) / device.MiB, nil
	}
	return 0, fmt.Errorf("%s is below 1Mi or beyond any GPU; write an amount such as 10Gi", field)
}

// mpsClaimConfig is the JSON in a device.ClaimConfig for MPS. The journal stores it.
type mpsClaimConfig struct {
	// Entry is the configuration's place in the claim. It keeps equal configurations apart, since each has a daemon of its own.
	Entry int `json:"entry"`
	mps.Settings
}

func (c *mpsConfig) claimConfig(entry int) (device.ClaimConfig, error) {
	settings, err := c.settings()
	if err != nil {
		return "", err
	}
	encoded, err := json.Marshal(mpsClaimConfig{entry, settings})
	return device.ClaimConfig(device.LimitsPrefix + string(encoded)), err
}

func mpsSettingsOf(config device.ClaimConfig) (mps.Settings, error) {
	var decoded mpsClaimConfig
	if err := json.Unmarshal([]byte(strings.TrimPrefix(string(config), device.LimitsPrefix)), &decoded); err != nil {
		return mps.Settings{}, device.Refused.Errorf("read the claim's stored MPS configuration: %v; delete the pod", err)
	}
	return decoded.Settings, nil
}
