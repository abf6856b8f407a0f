package snapshot

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

// failListing makes the listing of a resource fail, except within one namespace.
func failListing(client *fake.Clientset, resource Resource, err error) {
	client.PrependReactor("list", string(resource), func(action clienttesting.Action) (bool, runtime.Object, error) {
		if action.GetNamespace() == "team" {
			return false, nil, nil
		}
		return true, nil, err
	})
}

func TestReadTurnsWhatIsForbiddenIntoGaps(t *testing.T) {
	client := fake.NewSimpleClientset(
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "own"}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: "foreign"}})
	for _, resource := range []Resource{Pods, Nodes, Namespaces, Jobs} {
		failListing(client, resource, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")))
	}
	failListing(client, TaintRules, apierrors.NewNotFound(schema.GroupResource{}, ""))

	s, err := Read(t.Context(), client, "team", Namespaces)
	require.NoError(t, err)
	require.Len(t, s.Pods, 1)
	require.Equal(t, Gaps{{Resource: Nodes}, {Resource: Pods, Except: "team"}}, s.Gaps)
	require.Equal(t, Gaps{{Resource: Namespaces}}, s.OptionalGaps, "jobs were not asked for")
	require.False(t, s.Gaps.Hides(Pods, "team"))
	require.True(t, s.Gaps.Hides(Pods, "other"))

	failListing(client, Slices, errors.New("connection refused"))
	_, err = Read(t.Context(), client, "team")
	require.ErrorContains(t, err, "list resourceslices: connection refused")
}
