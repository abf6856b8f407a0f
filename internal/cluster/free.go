package cluster

import (
	"cmp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
)

// Vacancy is how much more of one profile some nodes can take.
type Vacancy struct {
	// Node is empty in a sum over nodes.
	Node    string `json:"node,omitempty"`
	Driver  string `json:"driver"`
	Model   string `json:"model"`
	Profile string `json:"profile"`
	// Memory is that of one device.
	Memory int64 `json:"memoryBytes"`
	// Fit is how many more can be allocated, if nothing else is.
	Fit int `json:"fit"`
	// PerPod is the most of them that one claim could get.
	PerPod int `json:"perPod"`
	Held   int `json:"held"`
	// Stranded is the free memory of chips that are in service but have no room
	// for the profile.
	Stranded int64 `json:"strandedBytes"`
}

// Free counts as the allocator would grant, one device after another.
func (n *Node) Free() (vacancies []Vacancy) {
	var groups [][]*Device
	index := map[Vacancy]int{}
	for _, d := range n.Devices {
		if len(d.Chips) == 0 {
			continue
		}
		key := Vacancy{Node: n.Name, Driver: d.Driver(), Model: d.Chips[0].Model, Profile: d.Profile()}
		i, known := index[key]
		if !known {
			i, index[key], key.Memory = len(groups), len(groups), d.Memory
			groups, vacancies = append(groups, nil), append(vacancies, key)
		}
		groups[i] = append(groups[i], d)
	}
	for i, devices := range groups {
		v, left, roomy := &vacancies[i], slices.Clone(n.Left), map[*Chip]bool{}
		for _, d := range devices {
			if v.Memory = min(v.Memory, d.Memory); len(d.Holders) > 0 {
				v.Held++
			}
			if n.Closed() || !d.Usable() || d.Barring(nil) != nil {
				continue
			}
			for _, chip := range d.Chips {
				roomy[chip] = roomy[chip] || n.Left.Fits(d)
			}
			if left.Fits(d) {
				left.Take(d)
				v.Fit++
			}
		}
		v.PerPod = min(v.Fit, resourceapi.AllocationResultsMaxSize)
		for chip, hasRoom := range roomy {
			if !hasRoom {
				v.Stranded += chip.FreeMemory()
			}
		}
	}
	sortVacancies(vacancies)
	return vacancies
}

// Total sums the vacancies of several nodes.
func Total(perNode []Vacancy) (totals []Vacancy) {
	index := map[[3]string]int{}
	for _, v := range perNode {
		key := [3]string{v.Driver, v.Model, v.Profile}
		i, known := index[key]
		if v.Node = ""; !known {
			index[key], totals = len(totals), append(totals, v)
			continue
		}
		t := &totals[i]
		t.Fit, t.Held, t.Stranded = t.Fit+v.Fit, t.Held+v.Held, t.Stranded+v.Stranded
		t.PerPod, t.Memory = max(t.PerPod, v.PerPod), min(t.Memory, v.Memory)
	}
	sortVacancies(totals)
	return totals
}

func sortVacancies(vacancies []Vacancy) {
	slices.SortFunc(vacancies, func(a, b Vacancy) int {
		return cmp.Or(cmp.Compare(a.Driver, b.Driver), cmp.Compare(a.Model, b.Model), cmp.Compare(a.Memory, b.Memory), cmp.Compare(a.Profile, b.Profile))
	})
}

// Profiles lists what the chips of some nodes offer, the smallest first.
func Profiles(nodes []*Node) (profiles []string) {
	sizes := map[string]int64{}
	for _, n := range nodes {
		for _, d := range n.Devices {
			if _, known := sizes[d.Profile()]; !known && len(d.Chips) > 0 {
				sizes[d.Profile()], profiles = d.Memory, append(profiles, d.Profile())
			}
		}
	}
	slices.SortFunc(profiles, func(a, b string) int { return cmp.Or(cmp.Compare(sizes[a], sizes[b]), cmp.Compare(a, b)) })
	return profiles
}
