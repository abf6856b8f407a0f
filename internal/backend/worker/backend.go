package worker

import (
	"context"

	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

var _ device.Backend = (*Pool)(nil)

// Describe implements device.Backend.
func (p *Pool) Describe(ctx context.Context, card device.Address, config v1alpha1.Config) (device.Card, error) {
	reply, err := p.call(ctx, Request{Method: "Describe", Card: card, Config: config})
	return reply.Card, err
}

// Observe implements device.Backend.
func (p *Pool) Observe(ctx context.Context, card device.Address) (device.Observation, error) {
	reply, err := p.call(ctx, Request{Method: "Observe", Card: card})
	return reply.Observation, err
}

// SetMode implements device.Backend.
func (p *Pool) SetMode(ctx context.Context, card device.Address, mode device.Mode) error {
	_, err := p.call(ctx, Request{Method: "SetMode", Card: card, Mode: mode})
	return err
}

// Create implements device.Backend.
func (p *Pool) Create(ctx context.Context, partition device.Partition) error {
	_, err := p.call(ctx, Request{Method: "Create", Card: partition.Card, Partition: partition})
	return err
}

// CreateAndObserve is device.Carve in one call.
func (p *Pool) CreateAndObserve(ctx context.Context, partition device.Partition) (device.CreateResult, error) {
	reply, err := p.call(ctx, Request{Method: "Carve", Card: partition.Card, Partition: partition})
	return reply.CreateResult, err
}

// Destroy implements device.Backend.
func (p *Pool) Destroy(ctx context.Context, partition device.Partition) error {
	_, err := p.call(ctx, Request{Method: "Destroy", Card: partition.Card, Partition: partition})
	return err
}

// ApplyConfig implements device.Backend.
func (p *Pool) ApplyConfig(ctx context.Context, partition device.Partition) error {
	_, err := p.call(ctx, Request{Method: "Tune", Card: partition.Card, Partition: partition})
	return err
}

// Edits implements device.Backend.
func (p *Pool) Edits(ctx context.Context, partition device.Partition) (device.Edits, error) {
	reply, err := p.call(ctx, Request{Method: "Edits", Card: partition.Card, Partition: partition})
	return ptr.Deref(reply.Edits, device.Edits{}), err
}

// Identify implements device.Backend.
func (p *Pool) Identify(ctx context.Context, partition device.Partition) (v1alpha1.Identity, error) {
	reply, err := p.call(ctx, Request{Method: "Identify", Card: partition.Card, Partition: partition})
	return reply.Identity, err
}

// SelfTestInfo implements device.Backend.
func (p *Pool) SelfTestInfo(ctx context.Context, card device.Address) (device.SelfTestInfo, error) {
	reply, err := p.call(ctx, Request{Method: "Survey", Card: card})
	return reply.SelfTestInfo, err
}
