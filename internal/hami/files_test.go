package hami

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func importResult(t *testing.T, text string) Result {
	result, err := Import(strings.NewReader(text))
	require.NoError(t, err, text)
	return result
}

func readFixture(t *testing.T, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(data)
}

func TestImportedWorkloads(t *testing.T) {
	t.Parallel()
	imported := importResult(t, readFixture(t, "hami-workloads.yaml"))
	require.Equal(t, readFixture(t, "hami-workloads.want.yaml"), string(imported.Output))
	require.Regexp(t, `take care: CronJob nightly .* ask for 15360`, strings.Join(imported.Notes, "\n"))
	require.Equal(t, imported.Output, importResult(t, string(imported.Output)).Output, "a second run changes nothing")
}

func TestImportChangesNoMeaning(t *testing.T) {
	t.Parallel()
	const pod = `# from {{ .Values.pod }}
kind: Pod
metadata: {name: a, creationTimestamp: }
spec:
  initContainers: [{name: warm, resources: {limits: {nvidia.com/gpumem: 100}}}]
  containers:
    - name: main
      resources: {limits: {nvidia.com/gpumem: 9000}}
      args:
        - >-
          train \
            --epochs 3
`
	var before, after corev1.Pod
	_, converted, _ := strings.Cut(string(importResult(t, pod).Output), "---")
	require.NoError(t, yaml.Unmarshal([]byte(pod), &before))
	require.NoError(t, yaml.Unmarshal([]byte(converted), &after))
	require.Equal(t, before.Spec.Containers[0].Args, after.Spec.Containers[0].Args)
	require.Len(t, after.Spec.ResourceClaims, 1)
	require.Equal(t, after.Spec.Containers[0].Resources, after.Spec.InitContainers[0].Resources)

	for text, note := range map[string]string{
		strings.Replace(pod, "9000", "0.5", 1):                                       `"0.5"; HAMi takes a whole number`,
		pod + "---\n{kind: ResourceQuota, spec: {hard: {limits.nvidia.com/gpu: 1}}}": "still has limits.nvidia.com/gpu",
		pod + "---\nnvidia: {}":                                                      "all in the file but the device config",
		"nvidia: {memoryFactor: 1024}":                                               "give this result as --config",
	} {
		require.Contains(t, strings.Join(importResult(t, text).Notes, "\n"), note)
	}
}

func TestImportReadsFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"hami-config.yaml", "hami-workloads.yaml"} {
		clean := readFixture(t, name)
		windows := strings.ReplaceAll(clean, "\n", "\r\n")
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		require.NoError(t, err)
		for _, text := range []string{"\ufeff" + windows, utf16, "---\n" + clean + "---\n", strings.TrimSpace(clean)} {
			require.Equal(t, importResult(t, clean), importResult(t, text))
		}
	}
	var configMap struct{ Data map[string]string }
	clean := readFixture(t, "hami-config.yaml")
	require.NoError(t, yaml.Unmarshal([]byte(clean), &configMap))
	require.Equal(t, importResult(t, clean), importResult(t, configMap.Data["device-config.yaml"]))

	for text, message := range map[string]string{
		"nvidia:\n  resourceCountName: {{ .Values.resourceName }}": "helm template",
		"":                          "neither",
		"kind: Service":             "neither",
		"a: &a [*a]":                "correct the YAML",
		strings.Repeat("#", 17<<20): "over 16 MiB",
	} {
		_, err := Import(bytes.NewBufferString(text))
		require.ErrorContains(t, err, message)
	}
}
