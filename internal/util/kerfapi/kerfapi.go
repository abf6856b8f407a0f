// Package kerfapi reads the objects of kerf.dev, for which client-go has no typed client.
package kerfapi

import (
	"context"
	"encoding/json"

	"k8s.io/client-go/rest"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Get begins a request for a resource of kerf.dev. Any REST client of the API server will do.
func Get(client rest.Interface, resource string) *rest.Request {
	// A typed client prefers protobuf, which custom resources do not have.
	return client.Get().AbsPath("/apis", v1alpha1.APIVersion).Resource(resource).SetHeader("Accept", "application/json")
}

// Read sends a request, and decodes the object or the list that it gets.
func Read[T any](ctx context.Context, request *rest.Request) (object T, err error) {
	data, err := request.DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &object)
	}
	return object, err
}
