package cluster

import (
	"errors"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// ErrNoExpression is for a selector that has no CEL expression.
var ErrNoExpression = errors.New("a selector has no cel")

func checkSelectors(selectors []resourceapi.DeviceSelector) error {
	for _, selector := range selectors {
		if selector.CEL == nil {
			return ErrNoExpression
		}
	}
	return nil
}

// Validate refuses classes and claims that the allocator cannot handle. An API server
// never stores such objects, so only a file that was edited can have them.
func Validate(s *snapshot.Snapshot) error {
	for _, class := range s.Classes {
		if err := checkSelectors(class.Spec.Selectors); err != nil {
			return fmt.Errorf("in DeviceClass %s, %w", class.Name, err)
		}
	}
	for _, claim := range s.Claims {
		for _, request := range claim.Spec.Devices.Requests {
			if err := checkRequest(request); err != nil {
				return fmt.Errorf("in request %q of ResourceClaim %s/%s, %w", request.Name, claim.Namespace, claim.Name, err)
			}
		}
	}
	return nil
}

func checkRequest(request resourceapi.DeviceRequest) error {
	alternatives := Alternatives(request)
	if len(alternatives) == 0 {
		return errors.New("there is neither exactly nor firstAvailable")
	}
	for _, alternative := range alternatives {
		if alternative.Count < 0 {
			return errors.New("the count is negative")
		}
		if err := checkSelectors(alternative.Selectors); err != nil {
			return err
		}
	}
	return nil
}
