package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend"
	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/internal/node/config"
	"github.com/kerf-dra/kerf/test/lab"
)

var (
	yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	podKind   = regexp.MustCompile(`(?m)^kind: Pod$`)
	// docs/dev/testing.md describes the forms that a promised result can have.
	promisedResult = regexp.MustCompile(`^# Result: (.+)`)
)

// TestExamplesInTheDocs tries every YAML block of the README and of the pages under docs/.
func TestExamplesInTheDocs(t *testing.T) {
	t.Parallel()
	examples := readExamples(t)
	requireManifestsInEachGuide(t, examples)

	options := briskLab("h100-80:2,910a:8,910c:4,910b3")
	options.Controller = true
	c := startCluster(t, options)
	c.installPrometheusOperatorTypes()

	// Manifests take turns on the node. The other examples change nothing, so they are checked meanwhile.
	var checks sync.WaitGroup
	defer checks.Wait()
	checks.Go(func() {
		for _, e := range examples {
			if e.kind != manifestsExample {
				t.Run(e.String(), func(t *testing.T) { checkWithoutApplying(&cluster{c.Lab, t}, e) })
			}
		}
	})
	for _, e := range examples {
		if e.kind == manifestsExample {
			c.run(e.String(), func(_ *testing.T, c *cluster) { c.tryManifests(e) })
		}
	}
	checks.Wait()
	c.requireNothingLeft()

	// This comes last, because it changes what the node offers.
	c.run("the values that pin MIG mode", func(t *testing.T, c *cluster) {
		i := slices.IndexFunc(examples, func(e example) bool {
			return e.kind == chartValuesExample && strings.Contains(e.text, `migMode: "on"`)
		})
		require.GreaterOrEqual(t, i, 0, "no guide shows how to pin MIG mode")
		require.NoError(t, c.Node().SetMIGMode("gpu-0", false))
		require.NoError(t, c.Install(t.Context(), "--values", examples[i].file))
		// A change to Kerf's pod makes the kubelet deliver the new configuration at once.
		c.kubectl("annotate", "pods", "--all", "--namespace", lab.Namespace, "pinned=true")

		c.awaitMIGMode("gpu-0", true)
		c.eventually(func(t *assert.CollectT) {
			var offered []string
			for _, d := range c.publishedDevices(t) {
				offered = append(offered, describeInDocs(d))
			}
			require.Contains(t, offered, "1g.10gb")
			require.NotContains(t, offered, "whole gpu")
		})
	})
}

type exampleKind int

const (
	manifestsExample exampleKind = iota
	chartValuesExample
	configExample
	modelExample
)

// An example is a YAML block of the documentation.
type example struct {
	page string
	line int
	kind exampleKind
	text string
	// file is a temporary file that holds the text.
	file string
}

func (e example) String() string { return fmt.Sprintf("%s:%d", e.page, e.line) }

func readExamples(t *testing.T) []example {
	t.Helper()
	repository := os.DirFS(checkout)
	pages := []string{"README.md"}
	require.NoError(t, fs.WalkDir(repository, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}
		return err
	}))

	var examples []example
	for _, page := range pages {
		content, err := fs.ReadFile(repository, page)
		require.NoError(t, err)
		for _, match := range yamlBlock.FindAllSubmatchIndex(content, -1) {
			before, block := content[:match[0]], content[match[2]:match[3]]
			e := example{page: page, line: strings.Count(string(before), "\n") + 1, text: string(block)}
			e.kind, err = kindOfExample(block)
			require.NoError(t, err, e.String())
			e.file = filepath.Join(t.TempDir(), "example.yaml")
			require.NoError(t, os.WriteFile(e.file, block, 0o600))
			examples = append(examples, e)
		}
	}
	return examples
}

func kindOfExample(block []byte) (exampleKind, error) {
	var top struct{ APIVersion, Vendor string }
	if err := yaml.Unmarshal(block, &top); err != nil {
		return 0, err
	}
	switch {
	case top.APIVersion == v1alpha1.APIVersion:
		return configExample, nil
	case top.APIVersion != "":
		return manifestsExample, nil
	case top.Vendor != "":
		return modelExample, nil
	default:
		return chartValuesExample, nil
	}
}

// requireManifestsInEachGuide checks the pages directly in docs/, all of which are guides except the design.
func requireManifestsInEachGuide(t *testing.T, examples []example) {
	t.Helper()
	pages, err := fs.Glob(os.DirFS(checkout), "docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range pages {
		hasManifests := slices.ContainsFunc(examples, func(e example) bool { return e.page == page && e.kind == manifestsExample })
		require.True(t, hasManifests || page == "docs/design.md", "the guide %s has no manifest to apply", page)
	}
}

// tryManifests applies the manifests, checks the result that they promise for their pod, and deletes them.
func (c *cluster) tryManifests(e example) {
	c.t.Helper()
	var pods, others []string
	for document := range strings.SplitSeq(e.text, "\n---\n") {
		if podKind.MatchString(document) {
			pods = append(pods, document)
		} else {
			others = append(others, document)
		}
	}
	if len(others) > 0 {
		c.apply(strings.Join(others, "\n---\n"))
	}
	for _, pod := range pods {
		promise := promisedResult.FindStringSubmatch(e.text)
		require.NotNil(c.t, promise, `an example with a pod must start with "# Result: "`)
		c.tryPodOfExample(pod, promise[1], strings.Contains(e.text, v1alpha1.QuotaGPUMemory))
	}
	c.kubectl("delete", "--ignore-not-found", "--filename", e.file)
}

// tryPodOfExample checks a promise. A quota or a policy takes a moment to come into force, so it tries such pods as dry runs first.
func (c *cluster) tryPodOfExample(manifest, promise string, underBudget bool) {
	c.t.Helper()
	dryRun := func() result {
		cmd := c.Kubectl(c.t.Context(), "create", "--dry-run=server", "--output", "yaml", "--filename", "-")
		cmd.Stdin = strings.NewReader(manifest)
		return c.inLab(cmd)
	}
	if refusal, refused := strings.CutPrefix(promise, "the pod is refused, with "); refused {
		c.eventually(func(t *assert.CollectT) { require.Contains(t, dryRun().stderr, strings.Trim(refusal, `"`)) })
		return
	}
	if underBudget {
		c.eventually(func(t *assert.CollectT) { require.Contains(t, dryRun().stdout, v1alpha1.GateQuota) })
	}
	var pod metav1.PartialObjectMetadata
	require.NoError(c.t, yaml.Unmarshal([]byte(manifest), &pod))
	c.apply(manifest)
	if cause, waits := strings.CutPrefix(promise, "the pod waits, with the cause "); waits {
		c.awaitCause(explain.Cause(cause), pod.Name)
	} else {
		c.requirePodGets(pod.Name, promise)
	}
}

// requirePodGets checks a promise such as "2 × 2g.20gb with the same parentUUID".
func (c *cluster) requirePodGets(pod, promise string) {
	c.t.Helper()
	for _, container := range c.pod(pod).Spec.Containers {
		report := c.probeContainer(pod, container.Name)
		require.NotEmpty(c.t, report.DevicePaths(), "container %s has no device", container.Name)
	}

	promisedDevices, sharedAttribute, _ := strings.Cut(promise, " with the same ")
	devices := c.devicesReservedFor(pod)
	var allocated, wantPartitions, partitions []string
	for _, d := range devices {
		allocated = append(allocated, describeInDocs(d))
		if d.profile() != "" {
			wantPartitions = append(wantPartitions, d.profile())
		}
	}
	for _, partition := range c.partitions() {
		partitions = append(partitions, partition.Profile)
	}
	require.ElementsMatch(c.t, expandCounts(c.t, promisedDevices), allocated, "the pod's devices")
	require.ElementsMatch(c.t, wantPartitions, partitions, "the partitions on the hardware")

	if sharedAttribute != "" {
		name := resourceapi.QualifiedName(sharedAttribute)
		for _, d := range devices {
			require.Contains(c.t, d.Attributes, name)
			require.Equal(c.t, devices[0].Attributes[name], d.Attributes[name], "%s of %s", name, d.Name)
		}
	}
}

// devicesReservedFor returns the devices of all of a pod's claims, including a claim for its extended resources.
func (c *cluster) devicesReservedFor(pod string) []device {
	c.t.Helper()
	claims, err := c.Client().ResourceV1().ResourceClaims(namespace).List(c.t.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	isPod := func(consumer resourceapi.ResourceClaimConsumerReference) bool { return consumer.Name == pod }
	var devices []device
	for _, claim := range claims.Items {
		if slices.ContainsFunc(claim.Status.ReservedFor, isPod) {
			devices = append(devices, c.allocated(claim.Name)...)
		}
	}
	return devices
}

// describeInDocs names a device as a promised result does.
func describeInDocs(d device) string {
	if d.profile() != "" {
		return d.profile()
	}
	return "whole " + *d.Attributes["type"].StringValue
}

// expandCounts turns "1 × a, 2 × b" into a, b and b.
func expandCounts(t *testing.T, list string) []string {
	t.Helper()
	var names []string
	for item := range strings.SplitSeq(list, ", ") {
		number, name, _ := strings.Cut(item, " × ")
		count, err := strconv.Atoi(number)
		require.NoError(t, err, "%q is not of the form COUNT × DEVICE", item)
		names = append(names, slices.Repeat([]string{name}, count)...)
	}
	return names
}

func checkWithoutApplying(c *cluster, e example) {
	c.t.Helper()
	switch e.kind {
	case chartValuesExample:
		c.tryChartValues(e)
	case configExample:
		_, err := config.Read(c.t.Context(), e.file, backend.Vendors())
		require.NoError(c.t, err)
	case modelExample:
		run(c.t, command(c.t, bin("kerf-lab"), "exec", "--hardware", e.file, "--", bin("kerf"), "inspect")).requireSuccess(c.t)
	}
}

// tryChartValues has the API server check the chart's objects for these values, and has Kerf's parser check their rules.
func (c *cluster) tryChartValues(e example) {
	c.t.Helper()
	chart, err := lab.ChartDir()
	require.NoError(c.t, err)
	output := c.helm("upgrade", lab.Release, chart, "--reuse-values", "--values", e.file, "--dry-run=server", "--output", "json")
	var release struct{ Manifest string }
	require.NoError(c.t, json.Unmarshal([]byte(output), &release))

	// Helm's dry run only reads from the API server. kubectl's also puts each object through validation and admission.
	apply := c.Kubectl(c.t.Context(), "apply", "--dry-run=server", "--server-side", "--force-conflicts", "--filename", "-")
	apply.Stdin = strings.NewReader(release.Manifest)
	require.Contains(c.t, c.inLab(apply).requireSuccess(c.t), "daemonset.apps/"+lab.Release)

	var values struct{ Rules json.RawMessage }
	require.NoError(c.t, yaml.Unmarshal([]byte(e.text), &values))
	if values.Rules != nil {
		_, err := config.Read(c.t.Context(), configWithRules(c.t, "  "+string(values.Rules)), backend.Vendors())
		require.NoError(c.t, err)
	}
}

// installPrometheusOperatorTypes lets the API server accept the chart's PodMonitor and PrometheusRule, with any content.
func (c *cluster) installPrometheusOperatorTypes() {
	c.t.Helper()
	const definition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`
	for _, kind := range []string{"PodMonitor", "PrometheusRule"} {
		c.apply(fmt.Sprintf(definition, kind, strings.ToLower(kind)+"s"))
	}
	c.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
}
