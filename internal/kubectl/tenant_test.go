package kubectl

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

func TestTenantSeesAnotherNamespaceWithoutItsNames(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0").AddT4("gpu-1")
	s.Run("own", clustertest.Small, "gpu-0-1g-0")
	s.Run("rival-1", clustertest.Small, "gpu-0-1g-2").MoveTo("rival")
	s.RunShare("own-share", "gpu-1", 2, 0)
	s.RunShare("rival-2", "gpu-1", 6, 0).MoveTo("rival")
	s.Wait("half", clustertest.MIG, 1, clustertest.Selector("profile", "2g.12gb"))
	s.Wait("whole", clustertest.GPU, 1)
	s.Wait("three", clustertest.Small, 3)
	tenant := s.SeenByTenant()

	for _, args := range [][]string{{"free"}, {"free", "-o", "json"}, {"claims"}, {"claim", "--memory", "5Gi"}} {
		require.Equal(t, run(t, s, args...), run(t, tenant, args...), args)
	}
	picture := run(t, tenant, "map")
	require.Zero(t, picture.code)
	require.Regexp(t, `(?s)own +another namespace\n.* default/own-share has 2Gi\n +another namespace has 6Gi`, picture.stdout)
	require.Contains(t, run(t, tenant, "map", "-o", "json").stdout, `"anonymous": true`)

	full := run(t, tenant, "why", "three")
	require.Equal(t, exitNoRoom, full.code)
	require.Empty(t, full.stderr)
	require.Regexp(t, `^Full: .*needs 3, 2 free. Held by another namespace, default/own.\n`, full.stdout)
	require.Regexp(t, `^Fragmented: .*In the way on node: `, run(t, tenant, "why", "half").stdout)

	saved := run(t, tenant, "snapshot")
	require.Zero(t, saved.code)
	require.NotContains(t, saved.stdout, "rival")
	require.Equal(t, picture, runOn(t, []byte(saved.stdout), "map"))

	// These would name the pods of other namespaces.
	require.Equal(t, exitPartial, run(t, tenant, "claims", "-A").code)
	require.Equal(t, exitPartial, run(t, tenant, "why", "-A").code)
	require.Contains(t, run(t, tenant, "defrag", "--for", "half").stderr, "ask an administrator")
}

func TestBlockersOfAnotherNamespaceAreNotListed(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Run("a", clustertest.Small, "gpu-0-1g-0").MoveTo("rival")
	s.Run("b", clustertest.Small, "gpu-0-1g-2").MoveTo("rival")
	s.Wait("half", clustertest.MIG, 1, clustertest.Selector("profile", "2g.12gb"))
	got := run(t, s.SeenByTenant(), "why", "half", "-o", "json").stdout
	require.Contains(t, got, "In the way on node: another namespace.")
	require.NotContains(t, got, "blockers")
}

func TestTenantIsSentToAnOperatorForCommandsThatItMayNotRun(t *testing.T) {
	const note = "ask an operator"
	s := clustertest.New().AddA30("gpu-0")
	s.Run("a", clustertest.Small, "gpu-0-1g-0")
	s.Run("b", clustertest.Small, "gpu-0-1g-2")
	s.Wait("half", clustertest.MIG, 1, clustertest.Selector("profile", "2g.12gb"))
	s.Wait("whole", clustertest.GPU, 1)
	require.Regexp(t, "(?s)kubectl kerf defrag.*"+note, run(t, s.SeenByTenant(), "why", "half").stdout)
	require.NotContains(t, run(t, s, "why", "half").stdout, note)
	require.NotContains(t, run(t, s.SeenByTenant(), "why", "whole").stdout, note, "a tenant may run free")
}

func TestAnotherNamespaceIsNeverCut(t *testing.T) {
	for width, want := range map[int]string{17: "another namespace", 8: "(other)", 4: "(…)", 2: "…", 0: ""} {
		require.Equal(t, want, anonymousHolder.label(nil, true, width))
	}
}

func TestAskingOfAnotherTeamsNamespace(t *testing.T) {
	p := &plugin{config: genericclioptions.NewConfigFlags(false)}
	*p.config.KubeConfig, *p.config.Namespace = os.DevNull, "rival"
	require.ErrorContains(t, p.requireResources(snapshot.Gaps{{Resource: snapshot.Pods}}, snapshot.Pods),
		"you may not list pods in namespace rival; name your own namespace with -n")
	require.NotContains(t, p.requireResources(snapshot.Gaps{{Resource: snapshot.Slices}}, snapshot.Slices).Error(), "own namespace")
}
