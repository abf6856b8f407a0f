package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

// awaitTop waits until an account's top prints what matches a pattern, on standard output and then on standard error.
func (c *cluster) awaitTop(a account, code int, pattern string, args ...string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		got := c.pluginAs(a, append([]string{"top"}, args...)...)
		require.Regexp(t, pattern, got.stdout+got.stderr)
		require.Equal(t, code, got.code, got)
	})
}

// testTop needs an idle lab with the controller, one H100, and two nodes with one 910B3 each. It leaves the lab idle.
func testTop(t *testing.T, c *cluster) {
	c.kubectl("create", "namespace", ownTeam)
	c.kubectl("create", "namespace", rivalTeam)
	c.kubectl("create", "clusterrolebinding", "operator", "--clusterrole", lab.Release+"-viewer", "--serviceaccount", ownTeam+":operator")
	c.kubectl("create", "rolebinding", "operator", "-n", lab.Namespace, "--role", lab.Release+"-load-reader",
		"--serviceaccount", ownTeam+":operator")
	operator, tenant := c.newAccount("operator"), c.newTenant("view")

	c.submitAs(ownTeam, "mig", migRequest("3g.40gb"), "")
	c.awaitTeamPod(ownTeam, "mig", "Ready")
	require.NoError(t, c.Node().SetPartitionLoad(c.partitions()[0], sim.Load{Utilization: 40, MemoryMiB: 3072}))
	require.NoError(t, c.Node().SetLoad("gpu-0", sim.Load{Celsius: 61, Watts: 300}))
	c.submitAs(rivalTeam, "rival-mig", migRequest("1g.10gb"), "")
	c.submitAs(ownTeam, "idle", migRequest("1g.10gb"), "")
	c.submitAs(ownTeam, "npu", residentRequest("npu"), "")
	c.submitAs(ownTeam, "vnpu", residentRequest("vnpu"), "")
	c.awaitTeamPod(ownTeam, "npu", "Ready")
	npuNode, err := c.On(c.kubectl("get", "pod", "npu", "-n", ownTeam, "-o", "jsonpath={.spec.nodeName}"))
	require.NoError(t, err)
	require.NoError(t, npuNode.Node().SetLoad("npu-0", sim.Load{Utilization: 80, MemoryMiB: 8192, Celsius: 55, Watts: 200}))

	// A 910B gives no figures for a vNPU. Each pattern ends at $, so no node's figures may come from a fallback.
	for _, a := range []account{operator, tenant} {
		c.awaitTop(a, 0, `^POD .*\nidle +1g.10gb +0% .*\nmig +3g.40gb +40% +39.5Gi +3Gi +no .*\n`+
			`npu +whole +80% +64Gi +8Gi +no .*\nvnpu +vir05_1c_16g +- +15Gi +- +- .*\n$`)
		c.awaitTop(a, 0, `^NAMESPACE .*\ntenant +4 +\S+ +40% \(3 of 4\) +128.\dGi +>=11Gi +no\n$`, "--by", "namespace")
		c.awaitTop(a, 3, `^POD .*\nidle .*\nPartial answer: .* no utilization .*: tenant/vnpu.\n$`, "--idle", "1s")
	}
	c.awaitTop(operator, 0, `gpu-0 +2x1g.10gb,3g.40gb .* 61C +300W +rival/rival-mig,tenant/idle`, "--by", "chip")
	c.awaitTop(operator, 0, `npu-0 +whole +80% +64Gi +64Gi +8Gi +55C +200W +tenant/npu`, "--by", "chip")
	c.awaitTop(operator, 3, `\nrival +rival-mig +1g.10gb +0% `, "--idle", "1s", "-A")

	for _, args := range [][]string{{"top", "-A", "-o", "json"}, {"top", "--by", "chip"}} {
		got := c.pluginAs(tenant, args...)
		require.NotZero(t, got.code, got)
		require.NotContains(t, got.stdout+got.stderr, rivalTeam)
	}
	for _, args := range [][]string{{"get", "namespaceloads", "-n", rivalTeam}, {"delete", "namespaceload", "devices", "-n", ownTeam}} {
		c.inLab(c.Kubectl(t.Context(), append(args, "--token", tenant.token)...)).requireFailure(t, "Forbidden")
	}

	c.endTeamsWork()
	c.eventually(func(t *assert.CollectT) { require.Empty(t, c.kubectl("get", "namespaceloads", "-A", "-o", "name")) })
}
