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
