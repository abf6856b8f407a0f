package nvidia

import (
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
)

const parametersVersion = "resource.nvidia.com/v1beta1"

// parameters is the opaque configuration of NVIDIA's DRA driver.
type parameters struct {
	metav1.TypeMeta `json:",inline"`
	Sharing         struct {
		Strategy    string `json:"strategy"`
		TimeSlicing struct {
			Interval string `json:"interval"`
		} `json:"timeSlicingConfig"`
		MPS json.RawMessage `json:"mpsConfig"`
	} `json:"sharing"`
	IOMMU json.RawMessage `json:"iommu"`
}

// checkParameters accepts those that ask for what a GPU does anyway.
func checkParameters(raw []byte) error {
	var p parameters
	unknown, err := strictjson.UnmarshalStrict(raw, &p)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return fmt.Errorf("%w; see GpuConfig and MigDeviceConfig in %s", err, parametersVersion)
	}
	sharing := p.Sharing
	switch {
	case p.APIVersion != parametersVersion:
		return fmt.Errorf("apiVersion is %q; write %s", p.APIVersion, parametersVersion)
	case p.Kind == "VfioDeviceConfig" || p.IOMMU != nil:
		return errors.New("VFIO passthrough is not supported; remove the VfioDeviceConfig")
	case p.Kind != "GpuConfig" && p.Kind != "MigDeviceConfig":
		return fmt.Errorf("kind is %q; write GpuConfig or MigDeviceConfig", p.Kind)
	case sharing.Strategy == "MPS" || sharing.MPS != nil:
		return errors.New("MPS is not supported; remove it, or ask for a partition per pod")
	case sharing.Strategy != "" && sharing.Strategy != "TimeSlicing":
		return fmt.Errorf("sharing.strategy is %q; write TimeSlicing or leave it out", sharing.Strategy)
	case sharing.TimeSlicing.Interval != "" && sharing.TimeSlicing.Interval != "Default":
		return fmt.Errorf("the time slicing interval %q is not supported; write Default or leave it out", sharing.TimeSlicing.Interval)
	}
	return nil
}
