package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

func TestSourceKeepsTheLastGoodConfiguration(t *testing.T) {
	dir := t.TempDir()
	var labels map[string]string
	start := func() *Source {
		return &Source{
			Vendors:  vendors,
			Path:     filepath.Join(dir, "config.yaml"),
			LastGood: filepath.Join(dir, "state", "good.json"),
			Labels:   func() (map[string]string, bool) { return labels, labels != nil },
		}
	}
	s := start()
	mode := func() v1alpha1.Mode { return s.Current().For("", "").Mode }
	require.NoError(t, os.WriteFile(s.Path, []byte(header+"rules: [{match: {nodeLabels: {pool: fixed}}, mode: static}]"), 0o644))
	require.ErrorIs(t, s.Reload(t.Context()), ErrNoLabels)
	require.Nil(t, s.Current())

	labels = map[string]string{"pool": "other"}
	require.NoError(t, s.Reload(t.Context()))
	require.Empty(t, mode())
	labels["pool"] = "fixed"
	require.NoError(t, s.Reload(t.Context()))
	require.Equal(t, v1alpha1.Static, mode())
	unchanged := s.Current()
	require.NoError(t, s.Reload(t.Context()))
	require.Same(t, unchanged, s.Current())

	require.NoError(t, os.WriteFile(s.Path, []byte(header+"rules: [{mod: dynamic}]"), 0o644))
	for _, s = range []*Source{s, start()} {
		require.ErrorContains(t, s.Reload(t.Context()), `"rules[0].mod"`)
		require.False(t, s.Valid())
		require.Equal(t, v1alpha1.Static, mode())
	}
}

func TestEachVendorGetsItsOwnRules(t *testing.T) {
	dir := t.TempDir()
	s := &Source{Path: filepath.Join(dir, "config.yaml"), LastGood: filepath.Join(dir, "good.json"), Vendors: vendors}
	require.Nil(t, s.CurrentFor("nvidia"))
	for _, mode := range []v1alpha1.Mode{v1alpha1.Static, v1alpha1.Dynamic} {
		require.NoError(t, os.WriteFile(s.Path, []byte(header+"rules: [{match: {chips: [nvidia/*]}, mode: "+string(mode)+"}]"), 0o644))
		require.NoError(t, s.Reload(t.Context()))
		current := s.CurrentFor("nvidia")
		require.Equal(t, mode, current.For("", "gpu-0").Mode)
		require.Empty(t, s.CurrentFor("ascend").Rules)
		require.NoError(t, s.Reload(t.Context()))
		require.Same(t, current, s.CurrentFor("nvidia"))
	}
}
