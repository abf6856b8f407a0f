package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/packing"
)

// printTable prints a line per chip, then the notes.
func printTable(out io.Writer, cards []device.Card) error {
	if len(cards) == 0 {
		_, err := fmt.Fprintln(out, "No chips found. If this node has some, check that their driver is installed, and the driver roots in `kerf inspect --help`.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CHIP\tMODEL\tMEMORY\tDEVICES\tPROFILES")
	var notes []string
	concerned := map[string][]string{}
	for _, card := range cards {
		for _, chip := range card.Chips {
			count, profiles := offered(card, chip.Name)
			fmt.Fprintf(table, "%s\t%s\t%dMi\t%d\t%s\n", chip.Name, chip.Model, chip.Counters[device.Memory]/device.MiB, count, strings.Join(profiles, " "))
			for _, note := range card.Notes {
				if concerned[note] == nil {
					notes = append(notes, note)
				}
				concerned[note] = append(concerned[note], chip.Name)
			}
		}
	}
	for _, note := range notes {
		fmt.Fprintf(table, "\n%s: %s\n", strings.Join(concerned[note], ", "), note)
	}
	return table.Flush()
}

// offered counts a chip's devices and names their profiles, the smallest first.
func offered(card device.Card, chip string) (count int, profiles []string) {
	for _, dev := range slices.Concat(packing.New([]device.Card{card}).Groups()...) {
		if !slices.Contains(dev.Chips, chip) {
			continue
		}
		count++
		if !dev.Whole() {
			profiles = append(profiles, dev.Profile)
		}
	}
	if slices.ContainsFunc(card.Devices, func(o device.AllocatableDevice) bool { return o.Whole() && slices.Contains(o.Chips, chip) }) {
		profiles = append(profiles, "whole")
	}
	return count, slices.Compact(profiles)
}
