package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/driver"
)

// checkShares says what each mechanism does for the shares of the cards, or why it does nothing.
func (d *diagnosis) checkShares(ctx context.Context, v Vendor, cards []device.Card) {
	if v.CheckMechanisms == nil {
		return
	}
	// Chips that have the same finding are reported together.
	var findings []Finding
	chips := map[Finding][]string{}
	for _, card := range cards {
		for _, finding := range d.shareFindings(ctx, v, card) {
			if chips[finding] == nil {
				findings = append(findings, finding)
			}
			if !slices.Contains(chips[finding], card.Name) {
				chips[finding] = append(chips[finding], card.Name)
			}
		}
	}
	for _, finding := range findings {
		d.report(finding.Verdict, finding.Check, "%s: %s", strings.Join(chips[finding], ", "), finding.Detail)
	}
}

// shareFindings checks the whole chip, and one of the profiles that the rules let claims share.
func (d *diagnosis) shareFindings(ctx context.Context, v Vendor, card device.Card) (findings []Finding) {
	settings := d.Config.ForVendor(v.Name).For(card.Chips[0].Model, card.Name)
	shares := settings.Shares
	if !ptr.Deref(shares.Enabled, true) || settings.Mode == v1alpha1.Static {
		return nil
	}
	checked := map[bool]bool{}
	for _, dev := range card.Devices {
		if dev.Shared || checked[dev.Whole()] || !dev.Whole() && !v1alpha1.MatchesAny(shares.Profiles, dev.Profile) {
			continue
		}
		checked[dev.Whole()] = true
		subject := v.Name + " shares"
		if !dev.Whole() {
			subject += " of partitions"
		}
		checks := v.CheckMechanisms(ctx, v.Host, dev, shares)
		for _, check := range checks {
			verdict, detail := judgeMechanism(v.Host, check)
			findings = append(findings, Finding{verdict, fmt.Sprintf("%s by %s", subject, check.Mechanism), detail})
		}
		if !slices.ContainsFunc(checks, func(check device.MechanismCheck) bool { return check.Memory }) {
			findings = append(findings, unlimitedShares(subject, shares))
		}
	}
	return findings
}

func judgeMechanism(host device.Host, check device.MechanismCheck) (Verdict, string) {
	switch {
	case check.Fault != nil && check.Unusable == nil && !hasServed(host):
		return Warn, "not checked, since Kerf has not run here yet; start Kerf and check again"
	case check.Fault != nil:
		return Fail, check.Fault.Error()
	case check.Unusable != nil:
		return OK, "not used: " + check.Unusable.Error()
	case check.Memory && check.Compute:
		return OK, "limits memory and compute"
	case check.Memory:
		return OK, "limits memory"
	case check.Compute:
		return OK, "limits compute"
	}
	return OK, "not used: a better mechanism is"
}

func hasServed(host device.Host) bool {
	served, _ := driver.HasState(host) // another check reports a directory that cannot be read
	return served
}

func unlimitedShares(check string, shares v1alpha1.Shares) Finding {
	const remedy = "; set up a mechanism as docs/reference/share-limits.md says, or set shares.enabled to false"
	switch {
	case !shares.Allows(v1alpha1.MechanismNone):
		return Finding{Warn, check, "none are offered, since nothing would limit their memory" + remedy}
	case shares.Mechanisms == nil:
		return Finding{Warn, check, "nothing limits their memory" + remedy}
	}
	return Finding{OK, check, "nothing limits their memory, as shares.mechanisms allows"}
}
