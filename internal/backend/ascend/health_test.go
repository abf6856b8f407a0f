package ascend

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/backend/ascend/dcmi"
)

func TestWhatTakesAChipOutOfService(t *testing.T) {
	for name, c := range map[string]struct {
		health chipHealth
		code   string
	}{
		"normal":                       {chipHealth{}, ""},
		"a minor alarm":                {chipHealth{grade: dcmi.MinorAlarm, codes: []dcmi.FaultCode{linkDown}}, ""},
		"a minor alarm that disables":  {chipHealth{grade: dcmi.MinorAlarm, codes: []dcmi.FaultCode{0x80C98002}}, "code-80c98002"},
		"a minor alarm, codes unknown": {chipHealth{grade: dcmi.MinorAlarm, codesErr: dcmi.Busy}, "failing"},
		"a major alarm":                {chipHealth{grade: dcmi.MajorAlarm}, "major"},
		"only sub-healthy":             {chipHealth{grade: dcmi.MajorAlarm, codes: []dcmi.FaultCode{subHealthy}}, ""},
		"no answer":                    {chipHealth{gradeErr: dcmi.Busy}, "failing"},
	} {
		fault, faulty := c.health.fault()
		require.Equal(t, c.code, fault.Code, name)
		require.Equal(t, c.code != "", faulty, name)
	}
}
