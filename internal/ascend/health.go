package ascend

import (
	"context"
	"fmt"
	"regexp"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/device"
)

// Check implements device.Backend. It goes by the chip's own grade, which
// needs no table of Huawei's hundreds of fault codes.
func (b *backend) Check(_ context.Context, card device.Address, _ v1alpha1.Config) (device.Health, error) {
	var health device.Health
	chips, err := b.chips(card)
	if err != nil {
		return health, err
	}
	for _, c := range chips {
		grade, err := c.Health()
		if err != nil { // once is not a fault
			grade, err = c.Health()
		}
		fault := device.Fault{Chip: chipName(c)}
		switch {
		case err != nil:
			fault.Code, fault.Message = "failing", failure("read the chip's health", err).Error()
		case grade > dcmi.MinorAlarm:
			fault.Code, fault.Message = grade.String(), fmt.Sprintf("the chip reports its health as %s; see `npu-smi info -t health`, and reset the chip", grade)
		default:
			continue
		}
		health.Faults = append(health.Faults, fault)
	}
	return health, nil
}

var (
	pluginResources = regexp.MustCompile(`^huawei\.com/(Ascend|npu)`)
	// Huawei's plugin ends its ids, of chips and of vNPUs, in the physical id.
	pluginID = regexp.MustCompile(`^(?:Ascend|npu).*-(\d+)$`)
)

func pluginChip(id string) string {
	if match := pluginID.FindStringSubmatch(id); match != nil {
		return "npu-" + match[1]
	}
	return ""
}
