package worker

import (
	"context"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

var _ device.Backend = (*Pool)(nil)

// List implements device.Backend.
func (p *Pool) List(ctx context.Context) (device.Listing, error) {
	reply, err := p.call(ctx, Request{Method: "List"})
	return reply.Listing, err
}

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

// Create implements device.Backend.
func (p *Pool) Create(ctx context.Context, partition device.Partition) error {
	_, err := p.call(ctx, Request{Method: "Create", Card: partition.Card, Partition: partition})
	return err
}

// Destroy implements device.Backend.
func (p *Pool) Destroy(ctx context.Context, partition device.Partition) error {
	_, err := p.call(ctx, Request{Method: "Destroy", Card: partition.Card, Partition: partition})
	return err
}

// Edits implements device.Backend.
func (p *Pool) Edits(ctx context.Context, partition device.Partition) (device.Edits, error) {
	reply, err := p.call(ctx, Request{Method: "Edits", Card: partition.Card, Partition: partition})
	return reply.Edits, err
}
