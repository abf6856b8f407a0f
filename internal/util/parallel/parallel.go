// Package parallel runs a function on several items at once.
package parallel

import (
	"errors"
	"sync"
)

// Each calls do for every item at once, and returns all the errors. Unlike
// an errgroup, it keeps every error, in the order of the items.
func Each[T any](items []T, do func(i int, item T) error) error {
	errs := make([]error, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { errs[i] = do(i, item) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
