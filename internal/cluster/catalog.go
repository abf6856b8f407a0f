package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// SampleDevices returns one device of each driver, type, model and profile, the smallest first.
// Only the devices for which keep is true are considered.
func (c *Cluster) SampleDevices(keep func(*Device) bool) (samples []*Device) {
	type kind struct{ driver, deviceType, model, profile string }
	seen := map[kind]bool{}
	for _, n := range c.Nodes {
		for _, d := range n.Devices {
			key := kind{d.Driver(), d.Type(), d.Model(), d.Profile()}
			if !seen[key] && keep(d) {
				seen[key] = true
				samples = append(samples, d)
			}
		}
	}
	slices.SortStableFunc(samples, func(a, b *Device) int { return cmp.Compare(a.Memory, b.Memory) })
	return samples
}

// Profiles returns the profiles that the cluster's chips offer, the smallest first.
func (c *Cluster) Profiles() (profiles []string) {
	sizes := map[string]int64{}
	for _, n := range c.Nodes {
		for _, d := range n.Devices {
			if _, known := sizes[d.Profile()]; !known && d.IsHardware() {
				sizes[d.Profile()] = d.Memory
				profiles = append(profiles, d.Profile())
			}
		}
	}
	slices.SortFunc(profiles, func(a, b string) int { return cmp.Or(cmp.Compare(sizes[a], sizes[b]), cmp.Compare(a, b)) })
	return profiles
}

// CheckProfile fails unless a chip whose model contains the text offers the profile. An empty text matches every model.
func (c *Cluster) CheckProfile(profile, model string) error {
	if known := c.Profiles(); !slices.Contains(known, profile) {
		return fmt.Errorf("no chip has the profile %q; the cluster has %s", profile, cmp.Or(strings.Join(known, ", "), "<none>"))
	}
	if len(c.SampleDevices(func(d *Device) bool { return d.HasProfile(profile, model) })) == 0 {
		return fmt.Errorf("no chip of the model %q has the profile %q; see `kubectl kerf free`", model, profile)
	}
	return nil
}
