package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/backend"
)

// vendors are the real ones, whose keys and messages users depend on.
var vendors = backend.Vendors()

const (
	header = "apiVersion: kerf.dev/v1alpha1\nkind: Config\n"
	sample = header + `rules:
  - mixTemplates: false
  - match: {models: ["Ascend910B*"], chips: [npu-1]}
    mixTemplates: true
    templates:
      - {name: vir03_1c_8g, aiCores: 3, aiCPUs: 1, memory: 7680Mi}
`
)

func TestLaterRulesWin(t *testing.T) {
	config, err := Parse([]byte(sample), vendors)
	require.NoError(t, err)
	matched := config.For("Ascend910B2", "npu-1")
	require.True(t, *matched.MixTemplates)
	require.EqualValues(t, 7680<<20, matched.Templates[0].Memory.Value())
	for _, other := range [][2]string{{"Ascend910B2", "npu-10"}, {"Ascend310P3", "npu-1"}} {
		settings := config.For(other[0], other[1])
		require.False(t, *settings.MixTemplates)
		require.Empty(t, settings.Templates)
	}
}

func TestMIGModeNeedsNoQuotes(t *testing.T) {
	for written, want := range map[string]string{"on": "on", "off": "off", `"on"`: "on", "auto": "auto"} {
		config, err := Parse([]byte(header+"rules: [{migMode: "+written+"}]"), vendors)
		require.NoError(t, err)
		require.EqualValues(t, want, config.For("", "").MIGMode)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, err := Parse([]byte(sample), vendors)
	require.NoError(t, err)
	for _, saved := range []string{
		"\ufeff" + sample, strings.ReplaceAll(sample, "\n", "\r\n"), "---\n" + sample, sample + "---\n",
		"\ufeff# site\r\n---\r\n" + sample, "---\n# empty\n---\n" + sample, strings.TrimSpace(sample),
	} {
		got, err := Parse([]byte(saved), vendors)
		require.NoError(t, err, saved)
		require.Equal(t, want, got, saved)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for file, want := range map[string]string{
		"":                                  "write kerf.dev/v1alpha1 and Config",
		"apiVersion: v1\nkind: ConfigMap\n": `kind is "ConfigMap"`,
		header + "rules: [{mixtemplates: false}]":                               `unknown field "rules[0].mixtemplates"`,
		header + "rules: [{mixTemplates: maybe}]":                               "rules.mixTemplates has text; write true or false",
		header + "rules: []\nrules: []":                                         `key "rules" already set`,
		header + "rules: [{match: {models: ['[']}}]":                            "rules[0].match.models[0]",
		header + "rules: [{match: {chips: []}}]":                                "leave the key out",
		header + "rules: [{templates: [{name: a, aiCores: 1, memory: 8192}]}]":  "with its unit",
		header + "rules: [{templates: [{name: A/B, aiCores: 1, memory: 1Gi}]}]": `"A/B"`,
		header + "---\n" + header:                                               "several YAML documents",
		header + strings.Repeat("#", 1<<20):                                     "over 1 MiB",
	} {
		_, err := Parse([]byte(file), vendors)
		require.ErrorContains(t, err, want)
	}
}
