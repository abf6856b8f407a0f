package lab

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/kerf-dra/kerf/test/sim"
)

// Partitions asks the simulated hardware what exists on it.
func (l *Lab) Partitions() ([]sim.Partition, error) {
	if l.node == nil {
		return nil, nil
	}
	return l.node.Partitions()
}

// WritePartitionJSON writes an array, which is empty and not null when there are no partitions.
func WritePartitionJSON(w io.Writer, partitions []sim.Partition) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(append([]sim.Partition{}, partitions...))
}

// WritePartitionTable writes partitions for people to read.
func WritePartitionTable(w io.Writer, partitions []sim.Partition) error {
	if len(partitions) == 0 {
		_, err := fmt.Fprintln(w, "No partitions.")
		return err
	}
	rows := []string{"CHIP\tPROFILE\tSTART\tID\tDEVICE NODES"}
	for _, p := range partitions {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%d\t%s", p.Chip, p.Profile, p.Start, p.ID, strings.Join(p.DeviceNodes, " ")))
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(rows, "\n")); err != nil {
		return err
	}
	return table.Flush()
}
