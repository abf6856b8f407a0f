package device

import (
	"cmp"
	"context"
)

// CreateResult is the outcome of an attempt to create a partition.
type CreateResult struct {
	// Err is what Create returned. It can explain a failure, but only Observation
	// says whether there was one.
	Err         *Error      `json:"err,omitempty"`
	Observation Observation `json:"observation"`
	// Edits is nil if the partition does not exist, or its edits could not be read.
	Edits *Edits `json:"edits,omitempty"`
}

// CreateAndObserve creates a partition, reads the card back, and gets the
// partition's edits. The three are one function so that Prepare needs only one
// call to the worker for them. It returns an error only if the card cannot be read.
func CreateAndObserve(ctx context.Context, backend Partitioner, p Partition) (CreateResult, error) {
	createErr := backend.Create(ctx, p)
	observation, err := backend.Observe(ctx, p.Card)
	if err != nil {
		return CreateResult{}, cmp.Or(createErr, err)
	}
	result := CreateResult{Err: NewError(createErr), Observation: observation}
	if observation.Has(p) {
		if edits, err := backend.Edits(ctx, p); err == nil {
			result.Edits = &edits
		}
	}
	return result, nil
}
