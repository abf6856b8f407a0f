package device

import (
	"cmp"
	"context"
)

// Carving is what came of an attempt to make a partition.
type Carving struct {
	// Err is what Create returned. It explains a failure, and proves none.
	Err  *Error      `json:"err,omitempty"`
	Seen Observation `json:"seen"`
	// Edits is nil unless the partition exists and they could be read at once.
	Edits *Edits `json:"edits,omitempty"`
}

// Carve makes a partition and reads the card back. It is one function so that
// it can be one call to another process. It fails if the card cannot be read.
func Carve(ctx context.Context, backend Backend, p Partition) (Carving, error) {
	createErr := backend.Create(ctx, p)
	seen, err := backend.Observe(ctx, p.Card)
	if err != nil {
		return Carving{}, cmp.Or(createErr, err)
	}
	carving := Carving{Err: Flatten(createErr), Seen: seen}
	if seen.Has(p) {
		if edits, err := backend.Edits(ctx, p); err == nil {
			carving.Edits = &edits
		}
	}
	return carving, nil
}
