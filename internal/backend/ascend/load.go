package ascend

import (
	"context"
	"errors"

	"github.com/kerf-dra/kerf/internal/backend/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/device"
)

// ReadLoad implements device.LoadReader. Which call gives which figure on which family follows Huawei's npu-exporter.
func (b *backend) ReadLoad(_ context.Context, card device.Address) ([]device.ChipReading, error) {
	chips, err := b.chips(card)
	if err != nil {
		return nil, err
	}
	readings := make([]device.ChipReading, len(chips))
	for i, c := range chips {
		model, _, err := c.Model()
		if err != nil {
			return nil, failure("read the model of "+chipName(c), err)
		}
		readings[i] = readChipLoad(c, familyOf(model), len(chips))
	}
	return readings, nil
}

func readChipLoad(c dcmi.Chip, f family, chipsOnCard int) device.ChipReading {
	reading := device.ChipReading{Chip: chipName(c), TemperatureCelsius: given(c.Celsius())}
	switch {
	case f != family310P:
		reading.PowerMilliwatts = given(c.Milliwatts())
	case chipsOnCard == 1: // a 310P has only its card's power, which on a Duo is that of two chips
		reading.PowerMilliwatts = given(c.CardMilliwatts())
	}
	if f == family910A || f == family910B || f == family910C {
		reading.MemoryUsedBytes = given(c.HBMUsed())
	} else {
		reading.MemoryUsedBytes = given(c.DDRUsed())
	}

	// The utilisation of a divided chip says nothing of the work in its vNPUs.
	vnpus, err := c.VNPUs()
	if err == nil && len(vnpus) == 0 || unavailable(err) {
		reading.UtilizationPercent = given(utilizationOf(c, f))
	}
	for _, vnpu := range vnpus {
		if activity, err := c.VNPUActivity(vnpu.ID); err == nil {
			instance := device.InstanceReading{ID: vnpu.ID}
			instance.UtilizationPercent, instance.MemoryUsedBytes = given(activity.Utilization()), given(activity.MemoryUsed())
			reading.Instances = append(reading.Instances, instance)
		}
	}
	return reading
}

// utilizationOf prefers the figure that includes the vector cores, which can work while the AI cores rest.
func utilizationOf(c dcmi.Chip, f family) (int32, error) {
	if f == family910B || f == family910C {
		percent, err := c.Utilization(dcmi.WholeNPU)
		if !unavailable(err) && !errors.Is(err, dcmi.BadParameter) {
			return percent, err
		}
	}
	return c.Utilization(dcmi.AICores)
}

// given returns the figure of a query that has succeeded, or nil.
func given[T any](figure T, err error) *T {
	if err != nil {
		return nil
	}
	return &figure
}
