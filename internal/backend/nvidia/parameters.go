package nvidia

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	strictjson "sigs.k8s.io/json"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/input"
)

const (
	parametersVersion    = "resource.nvidia.com/v1beta1"
	gpuConfig, migConfig = "GpuConfig", "MigDeviceConfig"
	strategyMPS          = "MPS"
)

// intervals are the time slices, at the numbers that nvidia-smi has for them.
var intervals = []string{"Default", "Short", "Medium", "Long"}

// parameters is the opaque configuration of NVIDIA's DRA driver.
type parameters struct {
	metav1.TypeMeta `json:",inline"`
	Sharing         struct {
		Strategy    string `json:"strategy"`
		TimeSlicing struct {
			Interval string `json:"interval"`
		} `json:"timeSlicingConfig"`
		MPS *mpsConfig `json:"mpsConfig"`
	} `json:"sharing"`
	IOMMU json.RawMessage `json:"iommu"`
}

// decodeParameters reads one opaque configuration, and refuses what Kerf would not honour.
func decodeParameters(raw []byte) (p parameters, err error) {
	if err := input.CheckQuantities[parameters](raw); err != nil {
		return p, fmt.Errorf("%w; see GpuConfig and MigDeviceConfig in %s", err, parametersVersion)
	}
	unknown, err := strictjson.UnmarshalStrict(raw, &p)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return p, fmt.Errorf("%w; see GpuConfig and MigDeviceConfig in %s", err, parametersVersion)
	}
	sharing, interval := p.Sharing, p.Sharing.TimeSlicing.Interval
	switch {
	case p.APIVersion != parametersVersion:
		err = fmt.Errorf("apiVersion is %q; write %s", p.APIVersion, parametersVersion)
	case p.Kind == "VfioDeviceConfig" || p.IOMMU != nil:
		err = errors.New("VFIO passthrough is not supported; remove the VfioDeviceConfig")
	case p.Kind != gpuConfig && p.Kind != migConfig:
		err = fmt.Errorf("kind is %q; write GpuConfig or MigDeviceConfig", p.Kind)
	case sharing.Strategy == strategyMPS && interval != "":
		err = errors.New("the strategy MPS has no time slicing interval; leave out timeSlicingConfig")
	case sharing.Strategy == strategyMPS:
		_, err = sharing.MPS.settings()
	case sharing.MPS != nil:
		err = fmt.Errorf("mpsConfig has no effect while sharing.strategy is %q; write MPS", sharing.Strategy)
	case sharing.Strategy != "" && sharing.Strategy != "TimeSlicing":
		err = fmt.Errorf("sharing.strategy is %q; write TimeSlicing or MPS, or leave it out", sharing.Strategy)
	case interval != "" && !slices.Contains(intervals, interval):
		err = fmt.Errorf("the time slicing interval is %q; write one of %v", interval, intervals)
	case interval != "" && interval != intervals[0] && p.Kind == migConfig:
		err = errors.New("a MIG device has no time slicing interval; leave out timeSlicingConfig")
	}
	return p, err
}

// parseClaimConfig returns a device's time slice or MPS settings, by the rules of NVIDIA's driver. The last
// configuration that applies counts, and none are merged. One for the other kind of device
// is an error if it names the request, and otherwise does not apply.
func parseClaimConfig(
	configs []resourceapi.DeviceAllocationConfiguration, request string, spec device.PartitionSpec,
) (claimConfig device.ClaimConfig, err error) {
	kind := migConfig
	if spec.Whole() {
		kind = gpuConfig
	}
	for entry, config := range configs {
		p, invalid := decodeParameters(config.Opaque.Parameters.Raw)
		named := slices.Contains(config.Requests, request) || slices.Contains(config.Requests, resourceclaim.BaseRequestRef(request))
		switch {
		case invalid != nil:
			return "", invalid
		case named && p.Kind != kind:
			err = fmt.Errorf("a %s cannot apply to %s of request %q; write %s", p.Kind, spec.DeviceName, request, kind)
		case p.Kind == kind && (named || len(config.Requests) == 0):
			claimConfig, err = p.claimConfig(entry)
		}
	}
	switch {
	case err != nil || !spec.Shared || claimConfig == device.DefaultConfig:
		return claimConfig, err
	case claimConfig.Limits():
		return "", fmt.Errorf("%s is a share, whose limits are the amounts that request %q asks for; leave out the strategy MPS",
			spec.DeviceName, request)
	}
	return "", fmt.Errorf("%s is a share, and a time slice would apply to its neighbours too; leave out timeSlicingConfig, "+
		"or ask for the whole GPU", spec.DeviceName)
}

// claimConfig returns what a configuration asks for. entry is the configuration's place among those of its claim.
func (p parameters) claimConfig(entry int) (device.ClaimConfig, error) {
	switch interval := p.Sharing.TimeSlicing.Interval; {
	case p.Sharing.Strategy == strategyMPS:
		return p.Sharing.MPS.claimConfig(entry)
	case interval == intervals[0]:
		return device.DefaultConfig, nil
	default:
		return device.ClaimConfig(interval), nil
	}
}
