package ascend

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/kerf-dra/kerf/internal/backend/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/device"
)

// Observe implements device.Backend.
func (b *backend) Observe(_ context.Context, card device.Address) (device.Observation, error) {
	var observation device.Observation
	chips, err := b.chips(card)
	if err != nil {
		return observation, err
	}
	for i, c := range chips {
		vnpus, err := c.VNPUs()
		if cannotHaveVNPUs(c, err) {
			continue
		} else if err != nil {
			return observation, failure("list the vNPUs of "+chipName(c), err)
		}
		// A vNPU does not say which published device it stands for, so it counts as taking
		// the whole chip. The amount is more than any chip has, and its sums cannot overflow.
		atMost := device.CounterSets{chipName(c): {device.Memory: math.MaxInt64 / (2 * dcmi.IDsPerChip)}}
		if len(chips) == 2 {
			atMost[chipName(chips[1-i])] = device.Counters{siblingCounter: 1}
		}
		for _, v := range vnpus {
			observation.Instances = append(observation.Instances, device.Instance{
				Chip: chipName(c), Profile: v.Template, ID: v.ID, Compute: v.AICores, Complete: true,
				ConsumesCounters: atMost, ConsumptionIsUpperBound: true,
			})
		}
	}
	return observation, nil
}

// cannotHaveVNPUs reports whether a failed listing of vNPUs shows that the chip
// cannot be sliced. NotPermitted shows that only for a chip that is itself a vNPU:
// a real chip may have vNPUs that Kerf is not allowed to see.
func cannotHaveVNPUs(c dcmi.Chip, listingErr error) bool {
	if errors.Is(listingErr, dcmi.NotPermitted) {
		name, _, err := c.Model()
		return err == nil && dcmi.IsVNPU(name)
	}
	return errors.Is(listingErr, dcmi.NotSupported)
}

// Create implements device.Partitioner.
func (b *backend) Create(_ context.Context, p device.Partition) error {
	chips, err := b.chipsOf(p)
	if err != nil {
		return err
	}
	name, _, err := chips[0].Model()
	if err != nil {
		return failure("read the model", err)
	}
	group := uint32(dcmi.AnyGroup)
	if familyOf(name) == family310P {
		group = uint32(p.Placement)
	}
	// Try each name of the template. An unknown name gives the same code as a full chip.
	// Going on is safe: if an earlier call took effect after all, the id is taken.
	for _, template := range append([]string{p.Profile}, p.Aliases...) {
		err = chips[0].Create(p.ID, template, group)
		if !errors.Is(err, dcmi.BadParameter) {
			break
		}
	}
	action := fmt.Sprintf("create vNPU %d", p.ID)
	switch {
	case errors.Is(err, dcmi.BadParameter):
		return fmt.Errorf("%s: %w; check that `npu-smi info -t template-info` lists %s, "+
			"or correct the templates in the config file, and if the chip refuses mixed sizes set mixTemplates to false",
			action, err, p.Profile)
	case errors.Is(err, dcmi.NotSupported):
		return device.Refused.Errorf("%s: %v; upgrade the Ascend driver, or serve the chip whole with `profiles: []` in the config file",
			action, err)
	case err != nil:
		return failure(action, err)
	}
	return nil
}

// Destroy implements device.Partitioner.
func (b *backend) Destroy(_ context.Context, p device.Partition) error {
	chips, err := b.chipsOf(p)
	if err != nil {
		return err
	}
	action := fmt.Sprintf("destroy vNPU %d", p.ID)
	if err := cancelReplay(b.host, chips[0].Physical, p.ID); err != nil {
		return fmt.Errorf("%s: %w; let Kerf write the host's %s, or remove the vNPU's line from that file", action, err, replayFile)
	}
	err = chips[0].Destroy(p.ID)
	switch {
	case errors.Is(err, dcmi.BadParameter):
		return fmt.Errorf("%s: %w; stop the container that still holds it", action, err)
	case err != nil && !errors.Is(err, dcmi.NoDevice):
		return failure(action, err)
	}
	return nil
}
