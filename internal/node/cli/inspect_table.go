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

// printTable prints a line per chip, then each note with the chips that it is about.
func printTable(out io.Writer, found inspection) error {
	if len(found.cards) == 0 {
		_, err := fmt.Fprintln(out,
			"No chips found. If this node has some, check that their driver is installed, and the driver roots in `kerf inspect --help`.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CHIP\tMODEL\tMEMORY\tDEVICES\tPROFILES")
	var notes []string
	chipsByNote := map[string][]string{}
	for _, vendor := range found.vendors {
		for _, card := range found.cards[vendor] {
			for _, chip := range card.Chips {
				name := found.cards.DisplayName(vendor, chip.Name)
				memoryMiB := chip.Counters[device.Memory] / device.MiB
				count, profiles := summarizeDevices(card, chip.Name)
				fmt.Fprintf(table, "%s\t%s\t%dMi\t%d\t%s\n", name, chip.Model, memoryMiB, count, strings.Join(profiles, " "))
				for _, note := range card.Notes {
					if chipsByNote[note] == nil {
						notes = append(notes, note)
					}
					chipsByNote[note] = append(chipsByNote[note], name)
				}
			}
		}
	}
	for _, note := range notes {
		fmt.Fprintf(table, "\n%s: %s\n", strings.Join(chipsByNote[note], ", "), note)
	}
	return table.Flush()
}

// summarizeDevices counts a chip's devices and names their profiles, the smallest first.
func summarizeDevices(card device.Card, chip string) (count int, profiles []string) {
	servedWhole := false
	for _, dev := range slices.Concat(packing.New([]device.Card{card}).Groups()...) {
		if !slices.Contains(dev.Chips, chip) {
			continue
		}
		count++
		if dev.Whole() {
			servedWhole = true
		} else {
			profiles = append(profiles, dev.Profile)
		}
	}
	if servedWhole {
		profiles = append(profiles, "whole")
	}
	return count, slices.Compact(profiles)
}
