package daemon

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
)

func TestGPUOperatorPresetPausesOnEitherLabel(t *testing.T) {
	data, err := os.ReadFile("../../../deployments/helm/kerf/values-gpu-operator.yaml")
	require.NoError(t, err)
	var preset struct {
		NVIDIA struct{ PauseSelector string }
	}
	require.NoError(t, yaml.Unmarshal(data, &preset))
	selectors, err := ParseSelectors(preset.NVIDIA.PauseSelector)
	require.NoError(t, err)

	const client, validator = "nvidia.com/gpu.deploy.client", "nvidia.com/gpu.deploy.operator-validator"
	const paused = "paused-for-driver-upgrade"
	require.True(t, selectors.match(labels.Set{validator: paused}), "an older operator")
	require.True(t, selectors.match(labels.Set{client: paused, validator: "false"}), "the validator is switched off")
	require.False(t, selectors.match(labels.Set{client: "true", validator: "true"}))
	require.False(t, selectors.match(nil))

	none, err := ParseSelectors("")
	require.NoError(t, err)
	require.Empty(t, none)
}

func TestThePauseFollowsTheLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		selectors, err := ParseSelectors("upgrading")
		require.NoError(t, err)
		vendor := Vendor{Worker: worker.Options{Host: device.Host{PluginDir: t.TempDir()}}, PauseWhen: selectors}
		marker := filepath.Join(vendor.Worker.Host.PluginDir, "paused-by-label")
		require.NoError(t, worker.SetPausedByLabel(vendor.Worker.Host, true))

		var current atomic.Pointer[labels.Set]
		require.NoError(t, followPauseSelectors(t.Context(), vendor, func() (map[string]string, bool) {
			set := current.Load()
			return ptr.Deref(set, nil), set != nil
		}))
		pass(pausePoll)
		require.FileExists(t, marker, "a restart does not end the pause before the labels are known")
		current.Store(&labels.Set{})
		pass(pausePoll)
		require.NoFileExists(t, marker)
		current.Store(&labels.Set{"upgrading": "true"})
		pass(pausePoll)
		require.FileExists(t, marker)
	})
}
