package ascend

import (
	"context"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// Identify implements device.Backend.
func (b *backend) Identify(_ context.Context, p device.Partition) (v1alpha1.Identity, error) {
	chips, err := b.chipsOf(p)
	if err != nil {
		return v1alpha1.Identity{}, err
	}
	uuid, err := chips[0].UUID()
	if err != nil {
		return v1alpha1.Identity{}, failure("read the chip's id", err)
	}
	if p.Whole() {
		return v1alpha1.Identity{UUID: uuid}, nil
	}
	return v1alpha1.Identity{ParentUUID: uuid, VNPUID: &p.ID}, nil
}
