package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRelaxKeepsDeviceRulesAndUnknownFields(t *testing.T) {
	got, err := relax([]byte(`{"hooks": {"createContainer": []}, "linux": {
		"seccomp": {"defaultAction": "SCMP_ACT_ERRNO"},
		"resources": {"cpu": {"shares": 2}, "devices": [{"allow": false, "access": "rwm"}]},
		"future": 1}}`))
	require.NoError(t, err)
	require.JSONEq(t, `{"hooks": {"createContainer": []}, "linux": {
		"resources": {"devices": [{"allow": false, "access": "rwm"}]},
		"future": 1}}`, string(got))
}
