package doctor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
)

func TestFindingsOfShares(t *testing.T) {
	const mps, none = v1alpha1.MechanismMPS, v1alpha1.MechanismNone
	down, off := errors.New("no answer"), errors.New("switched off")
	cards := []device.Card{fake.Card(0), fake.Card(1)}
	chips := cards[0].Name + ", " + cards[1].Name + ": "
	for name, c := range map[string]struct {
		check  device.MechanismCheck
		shares v1alpha1.Shares
		unused bool
		want   []Verdict
		last   string
	}{
		"works":       {check: device.MechanismCheck{Memory: true}, want: []Verdict{OK}, last: "limits memory"},
		"broken":      {check: device.MechanismCheck{Memory: true, Fault: down}, want: []Verdict{Fail}, last: "no answer"},
		"not started": {check: device.MechanismCheck{Memory: true, Fault: down}, unused: true, want: []Verdict{Warn}, last: "not checked"},
		"unlimited":   {check: device.MechanismCheck{Unusable: off}, want: []Verdict{OK, Warn}, last: "nothing limits"},
		"unlimited on purpose": {
			shares: v1alpha1.Shares{Mechanisms: []v1alpha1.Mechanism{none}}, want: []Verdict{OK, OK}, last: "nothing limits",
		},
		"refused":  {shares: v1alpha1.Shares{Mechanisms: []v1alpha1.Mechanism{mps}}, want: []Verdict{OK, Warn}, last: "none are offered"},
		"disabled": {shares: v1alpha1.Shares{Enabled: new(false)}},
	} {
		t.Run(name, func(t *testing.T) {
			v := Vendor{Host: device.Host{PluginDir: t.TempDir()}}
			v.CheckMechanisms = func(context.Context, device.Host, device.AllocatableDevice, v1alpha1.Shares) []device.MechanismCheck {
				return []device.MechanismCheck{c.check}
			}
			if !c.unused {
				require.NoError(t, os.WriteFile(filepath.Join(v.Host.PluginDir, "leader.lock"), nil, 0o600))
			}
			d := &diagnosis{}
			d.Config.Rules = []v1alpha1.Rule{{Settings: v1alpha1.Settings{Shares: c.shares}}}
			d.checkShares(t.Context(), v, cards)
			var verdicts []Verdict
			for _, finding := range d.findings {
				verdicts = append(verdicts, finding.Verdict)
			}
			require.Equal(t, c.want, verdicts)
			if len(verdicts) > 0 {
				require.Contains(t, d.findings[len(verdicts)-1].Detail, chips+c.last)
			}
		})
	}
}
