package main

import (
	"slices"

	"github.com/kerf-dra/kerf/internal/device"
)

// counts is how many jobs there are of each size.
type counts [6]int

// demand is some jobs, and the number of cards that there are for them.
type demand struct {
	counts
	cards int
}

// ideal is a set of equal cards whose pods can be rearranged freely. Each job asks for one device.
type ideal struct {
	sizes []size
	cards int
	// layouts are the sets of jobs that fit on one card.
	layouts []counts
	known   map[demand]bool
}

func newIdeal(h hardware, nodes int, m mix) *ideal {
	d := &ideal{sizes: m.sizes, cards: nodes * len(h.cards), known: map[demand]bool{}}
	d.addLayouts(h.cards[0].Devices, h.cards[0].SharedCounters(), counts{})
	return d
}

func (d *ideal) index(profile string) int {
	return slices.IndexFunc(d.sizes, func(s size) bool { return s.profile == profile })
}

// addLayouts records a layout, and every layout that adds some of the devices to it.
func (d *ideal) addLayouts(devices []device.AllocatableDevice, left device.CounterSets, have counts) {
	if !slices.Contains(d.layouts, have) {
		d.layouts = append(d.layouts, have)
	}
	for i, dev := range devices {
		if k := d.index(dev.Profile); k >= 0 && left.Covers(dev.ConsumesCounters) {
			more := have
			more[k]++
			left.Sub(dev.ConsumesCounters)
			d.addLayouts(devices[i+1:], left, more)
			left.Add(dev.ConsumesCounters)
		}
	}
}

// fits reports whether some arrangement holds all the jobs.
func (d *ideal) fits(jobs []job) bool {
	all := demand{cards: d.cards}
	for _, j := range jobs {
		all.counts[d.index(j.profile)]++
	}
	return d.satisfies(all)
}

func (d *ideal) satisfies(wanted demand) bool {
	if wanted.counts == (counts{}) {
		return true
	}
	if answer, ok := d.known[wanted]; ok || wanted.cards == 0 {
		return answer
	}
	d.known[wanted] = slices.ContainsFunc(d.layouts, func(layout counts) bool {
		rest := demand{cards: wanted.cards - 1}
		for k := range layout {
			rest.counts[k] = max(wanted.counts[k]-layout[k], 0)
		}
		return rest.counts != wanted.counts && d.satisfies(rest)
	})
	return d.known[wanted]
}

// replay admits a job whenever some arrangement of all the jobs fits.
func (d *ideal) replay(jobs []job) (o outcome) {
	var live []job
	for _, j := range jobs {
		live = append(slices.DeleteFunc(live, func(r job) bool { return r.arrival+r.lifetime <= j.arrival }), j)
		o.requested += j.units
		if !d.fits(live) {
			o.refused += j.units
			live = live[:len(live)-1]
		}
	}
	return o
}
