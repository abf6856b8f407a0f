package v1alpha1

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALaterRuleReplacesOnlyTheSettingsThatItNames(t *testing.T) {
	config := Config{Rules: []Rule{
		{Settings: Settings{Ignore: new(true), Mode: Static, Profiles: []string{"1g.*"}}},
		{
			Match:    Match{Models: []string{"NVIDIA H100*"}, Chips: []string{"gpu-[01]"}},
			Settings: Settings{Ignore: new(false), Profiles: []string{}},
		},
	}}
	require.Equal(t, Settings{Ignore: new(false), Mode: Static, Profiles: []string{}}, config.For("NVIDIA H100 NVL", "gpu-1"))
	require.Equal(t, config.Rules[0].Settings, config.For("NVIDIA H100 NVL", "gpu-10"))
	require.Equal(t, config.Rules[0].Settings, config.For("NVIDIA A100", "gpu-1"))
}

func TestOnNodeKeepsTheRulesForItsLabels(t *testing.T) {
	config := Config{Rules: []Rule{{Match: Match{NodeLabels: map[string]string{"pool": "a"}}, Order: Spread}}}
	require.Equal(t, Pack, config.OnNode(nil).Order())
	onNode := config.OnNode(map[string]string{"pool": "a", "zone": "b"})
	require.Equal(t, Spread, onNode.Order())
	require.False(t, onNode.UsesLabels())
	require.True(t, config.UsesLabels())
}

func TestAQualifiedPatternCoversOneVendor(t *testing.T) {
	config := Config{Rules: []Rule{
		{Match: Match{Chips: []string{"a/gpu-0", "gpu-1"}}, Settings: Settings{Mode: Static}},
		{Match: Match{Chips: []string{"b/*"}}, Settings: Settings{Ignore: new(true)}},
	}}
	a, b := config.ForVendor("a"), config.ForVendor("b")
	require.Equal(t, Settings{Mode: Static}, a.For("", "gpu-0"))
	require.Equal(t, Settings{Mode: Static}, a.For("", "gpu-1"))
	require.Zero(t, a.For("", "gpu-2"), "a rule for another vendor does not become a rule for every chip")
	require.Equal(t, Settings{Ignore: new(true)}, b.For("", "gpu-0"))
	require.Equal(t, Settings{Ignore: new(true), Mode: Static}, b.For("", "gpu-1"))
}
