package topology

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

func (s scene) WithView(_ context.Context, use func(*model.View)) error {
	use(s.view())
	return nil
}

func TestRuleSetIsWrittenOnlyWhenMissingOrOutOfDate(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	store, s := fake.NewClientBuilder().WithScheme(scheme).Build(), newScene(mesh910B)
	p, key := &publisher{viewer: s, client: store, uncached: store}, types.NamespacedName{Name: "rules"}
	publish := func() (ruleSet v1alpha1.TopologyRuleSet) {
		_, err := p.Reconcile(t.Context(), ctrl.Request{NamespacedName: key})
		require.NoError(t, err)
		require.NoError(t, store.Get(t.Context(), key, &ruleSet))
		return ruleSet
	}

	created := publish()
	require.NotEmpty(t, created.Spec.Classes[npu].Sizes)
	require.Empty(t, created.Spec.Classes[npu].Templates)
	require.Equal(t, created.ResourceVersion, publish().ResourceVersion)

	s.addNode(rings910A)
	require.Contains(t, publish().Spec.Classes[npu].Templates, "4")
}
