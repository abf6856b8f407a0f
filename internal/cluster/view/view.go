// Package view has the JSON forms of what the model of a cluster tells: chips, claims, answers and plans.
// `kubectl kerf` prints them with -o json and -o yaml, so their field names are public and must stay.
package view

import "github.com/kerf-dra/kerf/internal/cluster/snapshot"

// List is a list of views, with the resources that could not be read for it.
type List[T any] struct {
	Missing snapshot.Gaps `json:"missing,omitempty"`
	Items   []T           `json:"items"`
}

// NewList returns a list whose items are never null in JSON.
func NewList[T any](missing snapshot.Gaps, items []T) List[T] {
	return List[T]{Missing: missing, Items: append([]T{}, items...)}
}
