package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEditKeepsDeviceRulesAndUnknownFields(t *testing.T) {
	got, err := edit([]byte(`{"hooks": {"createContainer": []}, "linux": {
		"seccomp": {"defaultAction": "SCMP_ACT_ERRNO"},
		"resources": {"cpu": {"shares": 2}, "devices": [{"allow": false, "access": "rwm"}]},
		"future": 1}}`))
	require.NoError(t, err)
	require.JSONEq(t, `{"hooks": {"createContainer": []}, "linux": {
		"resources": {"devices": [{"allow": false, "access": "rwm"}]},
		"future": 1}}`, string(got))
}

func TestAContainerWithAGPUGetsTheSimulatorsState(t *testing.T) {
	got, err := edit([]byte(`{"mounts": [{"destination": "/proc"}], "linux": {"devices": [{"path": "/dev/nvidiactl", "major": 195}]}}`))
	require.NoError(t, err)
	require.JSONEq(t, `{"linux": {"devices": [{"path": "/dev/nvidiactl", "major": 195}]}, "mounts": [{"destination": "/proc"},
		{"source": "/var/lib/kerf-sim", "destination": "/var/lib/kerf-sim", "type": "bind", "options": ["rbind", "rprivate"]}]}`, string(got))
}
