package recovery

import (
	"context"
	"errors"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/tools/pager"
)

// getClaim returns the claim with this name and UID, or nil if it no longer exists.
func getClaim(
	ctx context.Context, api resourceclient.ResourceClaimsGetter, name types.NamespacedName, uid types.UID,
) (*resourceapi.ResourceClaim, error) {
	claim, err := api.ResourceClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if isClaimNotFound(err, name.Name) {
		return nil, nil
	}
	if err != nil || claim.UID != uid {
		return nil, err
	}
	return claim, nil
}

// isClaimNotFound reports whether the API server says that this claim does not
// exist. A 404 from a proxy, or for the whole API group, does not count.
func isClaimNotFound(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	return status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

// EachClaim lists all the cluster's claims, a page at a time.
func EachClaim(ctx context.Context, api resourceclient.ResourceClaimsGetter, do func(*resourceapi.ResourceClaim)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return api.ResourceClaims(metav1.NamespaceAll).List(ctx, options)
	})
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		do(object.(*resourceapi.ResourceClaim))
		return nil
	})
}
