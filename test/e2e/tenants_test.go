package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/internal/cluster/view"
	"github.com/kerf-dra/kerf/test/lab"
)

// The namespaces of two teams. Each name that the rival team has starts with that of its namespace.
const ownTeam, rivalTeam = "tenant", "rival"

// account is a service account of ownTeam, with its token. Without a token it is the lab's administrator.
type account struct{ name, token string }

func (c *cluster) newAccount(name string) account {
	c.kubectl("create", "serviceaccount", "-n", ownTeam, name)
	return account{name, strings.TrimSpace(c.kubectl("create", "token", "-n", ownTeam, name))}
}

// newTenant returns an account that has nothing but one of Kubernetes' own roles, in ownTeam.
func (c *cluster) newTenant(role string) account {
	c.kubectl("create", "rolebinding", "-n", ownTeam, role, "--clusterrole", role, "--serviceaccount", ownTeam+":"+role)
	return c.newAccount(role)
}

func (c *cluster) pluginAs(a account, args ...string) result {
	c.t.Helper()
	return c.plugin(slices.Concat(args, []string{"-n", ownTeam, "--token", a.token})...)
}

func (c *cluster) configOf(a account) *rest.Config {
	config := c.RESTConfig()
	config.BearerToken, config.WarningHandler = a.token, rest.NoWarnings{}
	return config
}

// submitAs creates a team's pod with a claim of the same name. The claim gets the named device, if there is a name.
func (c *cluster) submitAs(team, name string, request resourceapi.DeviceRequest, deviceName string) {
	c.t.Helper()
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{request}
	claim, err := c.Client().ResourceV1().ResourceClaims(team).Create(c.t.Context(), claim, metav1.CreateOptions{})
	require.NoError(c.t, err)
	if deviceName != "" {
		c.allocate(claim, c.device(deviceName))
	}
	_, err = c.Client().CoreV1().Pods(team).Create(c.t.Context(), probePod(name, name), metav1.CreateOptions{})
	require.NoError(c.t, err)
}

func (c *cluster) awaitTeamPod(team, name, condition string) {
	c.t.Helper()
	c.kubectl("wait", "--timeout", patience.String(), "--for=condition="+condition, "-n", team, "pod/"+name)
}

func (c *cluster) endTeamsWork() {
	for _, team := range []string{ownTeam, rivalTeam} {
		c.kubectl("delete", "pods,resourceclaims", "--all", "-n", team)
	}
}

// awaitSameFree waits until the occupancy has caught up, so that a tenant's free is the administrator's.
func (c *cluster) awaitSameFree(tenant account) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		require.Equal(t, c.pluginAs(account{}, "free", "-o", "wide"), c.pluginAs(tenant, "free", "-o", "wide"))
	})
}

// testTenants needs an idle lab with one H100 and the controller, and leaves it so.
func testTenants(_ *testing.T, c *cluster) {
	c.kubectl("create", "namespace", ownTeam)
	c.kubectl("create", "namespace", rivalTeam)
	c.kubectl("label", "node", lab.NodeName, "team="+rivalTeam)
	c.kubectl("create", "clusterrolebinding", "operator", "--clusterrole", lab.Release+"-viewer", "--serviceaccount", ownTeam+":operator")
	tenants := []account{c.newTenant("view"), c.newTenant("edit")}
	viewer, stranger := c.newAccount("operator"), c.newAccount("stranger")

	c.run("shares", func(t *testing.T, c *cluster) { testTenantsShare(t, c, tenants[1]) })

	// Each half of the GPU has a small partition.
	c.submitAs(ownTeam, "runs", migRequest("1g.10gb"), "gpu-0-mig-1g10gb-19-0")
	c.submitAs(rivalTeam, "rival-runs", migRequest("1g.10gb"), "gpu-0-mig-1g10gb-19-4")
	c.submitAs(rivalTeam, "rival-waits", gpuRequest(), "")
	c.submitAs(ownTeam, "whole", gpuRequest(), "")
	c.submitAs(ownTeam, "half", migRequest("3g.40gb"), "")
	c.awaitTeamPod(ownTeam, "runs", "Ready")
	c.awaitTeamPod(rivalTeam, "rival-runs", "Ready")
	c.awaitTeamPod(ownTeam, "half", "PodScheduled=false")
	for _, tenant := range tenants {
		c.run("as "+tenant.name, func(t *testing.T, c *cluster) { testTenantsAnswers(t, c, tenant) })
		c.run("top and usage as "+tenant.name, func(t *testing.T, c *cluster) { testTenantsLoadAndUsage(t, c, tenant) })
	}
	c.run("what a tenant can list", func(t *testing.T, c *cluster) { testTenantsReads(t, c, tenants[1]) })
	c.run("as the viewer", func(t *testing.T, c *cluster) { testViewer(t, c, viewer) })

	c.run("with no role", func(t *testing.T, c *cluster) {
		c.pluginAs(stranger, "why", "whole").requireFailure(t, "you may not list pods")
		c.pluginAs(stranger, "top").requireFailure(t, "may not")
		c.pluginAs(stranger, "usage").requireFailure(t, "may not")
		for _, command := range []string{"free", "map", "claims", "snapshot"} {
			got := c.pluginAs(stranger, command)
			require.Equal(t, 3, got.code, got)
			require.NotContains(t, got.stdout+got.stderr, rivalTeam)
		}
	})

	c.run("a cordon shows without its reason", func(t *testing.T, c *cluster) {
		c.plugin("cordon", lab.NodeName+"/gpu-0", "--reason", "kept for "+rivalTeam).requireSuccess(t)
		c.awaitSameFree(tenants[0])
		require.Regexp(t, `^Tainted: .*kerf.dev/cordoned on gpu-0`, c.pluginAs(tenants[0], "why", "whole").stdout)
		require.NotContains(t, c.pluginAs(tenants[0], "snapshot").requireSuccess(t), rivalTeam)
		c.plugin("uncordon", lab.NodeName+"/gpu-0").requireSuccess(t)
	})

	c.run("over quota", func(_ *testing.T, c *cluster) {
		c.kubectl("create", "quota", "-n", ownTeam, "budget", "--hard", "kerf.dev/gpu-memory=20Gi")
		c.eventually(func(t *assert.CollectT) {
			got := c.pluginAs(tenants[0], "why", "whole")
			require.Regexp(t, `^OverQuota: .*20Gi`, got.stdout)
			require.Equal(t, c.pluginAs(account{}, "why", "whole"), got)
		})
		c.kubectl("delete", "quota", "-n", ownTeam, "budget")
	})

	c.run("without the controller the answer is partial", func(_ *testing.T, c *cluster) {
		c.kubectl("scale", "-n", lab.Namespace, "deployment/"+lab.ControllerName, "--replicas=0")
		c.eventually(func(t *assert.CollectT) {
			got := c.pluginAs(tenants[0], "free")
			require.Equal(t, 3, got.code, got)
			require.Contains(t, got.stderr, "kerf-controller does not renew its Lease")
		})
		c.endTeamsWork()
		c.kubectl("scale", "-n", lab.Namespace, "deployment/"+lab.ControllerName, "--replicas=1")
		c.awaitSameFree(tenants[0])
	})
	c.kubectl("label", "node", lab.NodeName, "team-")
}

// testTenantsShare has the tenant write and apply its own template.
func testTenantsShare(t *testing.T, c *cluster, tenant account) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {resourceClaims: [{name: device, resourceClaimTemplateName: part}],
		containers: [{name: probe, image: kerf.local/probe, resources: {claims: [{name: device}]}}]}}`
	template := c.pluginAs(tenant, "claim", "--share", "--memory", "6Gi", "--name", "part").requireSuccess(t)
	for team, token := range map[string]string{ownTeam: tenant.token, rivalTeam: ""} {
		apply := c.Kubectl(t.Context(), "apply", "-n", team, "--token", token, "-f", "-")
		ofTeam := strings.Replace(template, "namespace: "+ownTeam, "namespace: "+team, 1)
		apply.Stdin = strings.NewReader(ofTeam + "---\n" + fmt.Sprintf(pod, team))
		c.inLab(apply).requireSuccess(t)
	}
	c.awaitTeamPod(ownTeam, ownTeam, "Ready")
	c.awaitTeamPod(rivalTeam, rivalTeam, "Ready")
	c.awaitSameFree(tenant)
	require.Regexp(t, `2 shares\n.*\n +tenant/tenant has 6Gi\n +another namespace has 6Gi\n`, c.pluginAs(tenant, "map").requireSuccess(t))
	c.endTeamsWork()
}

func testTenantsAnswers(t *testing.T, c *cluster, tenant account) {
	c.awaitSameFree(tenant)
	for _, args := range [][]string{
		{"free", "-o", "json", "-l", "team=" + rivalTeam}, {"claims"}, {"claim", "--memory", "19Gi"}, {"why", "runs"},
	} {
		require.Equal(t, result{stdout: c.pluginAs(account{}, args...).requireSuccess(t)}, c.pluginAs(tenant, args...), args)
	}
	for pod, cause := range map[string]explain.Cause{"whole": explain.Full, "half": explain.Fragmented} {
		var want, got view.Why
		require.NoError(t, json.Unmarshal([]byte(c.pluginAs(account{}, "why", pod, "-o", "json").stdout), &want))
		answer := c.pluginAs(tenant, "why", pod, "-o", "json")
		require.Equal(t, result{stdout: answer.stdout, code: 2}, answer)
		require.NoError(t, json.Unmarshal([]byte(answer.stdout), &got))
		require.Equal(t, cause, got.Cause)
		require.Equal(t, want.Groups, got.Groups)
		require.Empty(t, got.Missing)
	}

	for _, command := range []struct {
		line string
		code int
	}{{"map -o json", 0}, {"why", 2}, {"why -A", 3}, {"claims -A", 3}, {"defrag --for half", 1}} {
		got := c.pluginAs(tenant, strings.Fields(command.line)...)
		require.Equal(t, command.code, got.code, "%s: %+v", command.line, got)
		require.NotContains(t, got.stdout+got.stderr, rivalTeam, command.line)
	}

	file := filepath.Join(t.TempDir(), "snapshot.json")
	require.NoError(t, os.WriteFile(file, []byte(c.pluginAs(tenant, "snapshot").requireSuccess(t)), 0o600))
	saved := run(t, command(t, bin("kubectl-kerf"), "why", "whole", "-n", ownTeam, "--from", file))
	require.Contains(t, saved.stdout, "Held by another namespace, tenant/runs.")
	require.Equal(t, c.pluginAs(tenant, "why", "whole"), saved)
}

// awaitOutput waits until a command's answer is complete and matches a pattern, and returns all that the command has printed.
func (c *cluster) awaitOutput(a account, pattern string, args ...string) (output string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		got := c.pluginAs(a, args...)
		require.Zero(t, got.code, got)
		require.Regexp(t, pattern, got.stdout)
		output = got.stdout + got.stderr
	})
	return output
}

func testTenantsLoadAndUsage(t *testing.T, c *cluster, tenant account) {
	require.NotContains(t, c.awaitOutput(tenant, `runs .*1g.10gb`, "top"), rivalTeam)
	require.NotContains(t, c.awaitOutput(tenant, `tenant .*1g.10gb`, "usage"), rivalTeam)
	for _, line := range []string{"top -A", "top --by namespace -A", "top --by chip", "usage -A"} {
		got := c.pluginAs(tenant, strings.Fields(line)...)
		require.NotZero(t, got.code, "%s: %+v", line, got)
		require.NotContains(t, got.stdout+got.stderr, rivalTeam, line)
	}
	for _, command := range []string{"top", "usage"} {
		c.plugin(command, "-n", rivalTeam, "--token", tenant.token).requireFailure(t, "may not")
	}
}

// testTenantsReads lists every kind of object that the API server has, in the whole cluster and in each team's namespace.
func testTenantsReads(t *testing.T, c *cluster, tenant account) {
	served, err := c.Client().Discovery().ServerPreferredResources()
	require.NoError(t, err)
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list"}}, served))
	require.NoError(t, err)
	client := dynamic.NewForConfigOrDie(c.configOf(tenant))
	mayList := func(resource schema.GroupVersionResource, namespace string) bool {
		list, err := client.Resource(resource).Namespace(namespace).List(t.Context(), metav1.ListOptions{})
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			return false
		}
		require.NoError(t, err)
		content, err := list.MarshalJSON()
		require.NoError(t, err)
		require.NotContains(t, string(content), rivalTeam, resource)
		return true
	}
	var clusterWide []string
	for resource := range resources {
		mayList(resource, ownTeam)
		require.False(t, mayList(resource, rivalTeam), resource)
		// Kubernetes itself lets every service account read the trust bundles.
		if mayList(resource, metav1.NamespaceAll) && resource.Resource != "clustertrustbundles" {
			clusterWide = append(clusterWide, resource.Resource)
		}
	}
	require.ElementsMatch(t, []string{"deviceclasses", "resourceslices", "occupancies"}, clusterWide)
	for _, role := range []string{"view", "edit"} {
		require.Contains(t, c.kubectl("get", "clusterrole", role, "-o", "json"), "occupancies", "aggregation")
	}
}

func testViewer(t *testing.T, c *cluster, viewer account) {
	for _, line := range []string{"map -o wide", "free", "claims -A", "why -A", "claim --memory 19Gi", "defrag --for half"} {
		require.Equal(t, c.pluginAs(account{}, strings.Fields(line)...), c.pluginAs(viewer, strings.Fields(line)...), line)
	}
	snapshot := c.pluginAs(viewer, "snapshot").requireSuccess(t)
	require.Contains(t, snapshot, "rival-runs")
	require.NotContains(t, snapshot, `"missing`)

	c.awaitOutput(viewer, `rival +rival-runs `, "top", "-A")
	c.awaitOutput(viewer, `(?s)rival .*tenant `, "usage", "-A")

	c.pluginAs(viewer, "cordon", lab.NodeName+"/gpu-0").requireFailure(t, "forbidden")
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: lab.Namespace}}
	review, err := kubernetes.NewForConfigOrDie(c.configOf(viewer)).AuthorizationV1().SelfSubjectRulesReviews().
		Create(t.Context(), review, metav1.CreateOptions{})
	require.NoError(t, err)
	require.NotEmpty(t, review.Status.ResourceRules)
	for _, rule := range review.Status.ResourceRules {
		for _, resource := range rule.Resources {
			if !strings.HasPrefix(resource, "selfsubject") { // anyone may ask about their own rights
				require.Subset(t, []string{"get", "list", "watch"}, rule.Verbs, resource)
			}
			require.NotContains(t, []string{"*", "secrets", "configmaps"}, resource)
			require.NotContains(t, resource, "/", "a subresource, such as pods/exec, can do more than read")
		}
	}

	refusal := c.pluginAs(viewer, "top", "--by", "chip")
	refusal.requireFailure(t, "`kubectl create rolebinding ")
	_, command, _ := strings.Cut(refusal.stderr, "`kubectl ")
	command, _, _ = strings.Cut(command, "`")
	c.kubectl(strings.Fields(strings.ReplaceAll(command, "'", ""))...)
	c.awaitOutput(viewer, `gpu-0`, "top", "--by", "chip")
}
