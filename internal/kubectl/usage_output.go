package kubectl

import (
	"cmp"
	"encoding/csv"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

const formatCSV = "csv"

// unobservedGroup names the row that has the time in which nothing could be observed.
const unobservedGroup = "(unobserved)"

func (p *plugin) printUsage(summary usage.Summary) error {
	switch {
	case p.printsData():
		return p.printData(summary)
	case p.output == formatCSV:
		return csv.NewWriter(p.Out).WriteAll(usageCSV(summary))
	case len(summary.Items) == 0 && summary.UnobservedHours == 0:
		return nil
	}
	if err := p.printTable(usageTable(summary)); err != nil {
		return err
	}
	if summary.UnobservedHours > 0 {
		p.say("")
		p.say("Unobserved time: %s", hoursAsDuration(summary.UnobservedHours))
	}
	return nil
}

func usageTable(summary usage.Summary) *table {
	const unobservedHeading = "UNOBSERVED-DEVICE-HOURS"
	var heading []string
	for _, dimension := range summary.By {
		heading = append(heading, strings.ToUpper(strings.TrimPrefix(string(dimension), "label:")))
	}
	t := newTable(append(heading, "DEVICE-HOURS", "CHIP-HOURS", "GIB-HOURS", unobservedHeading)...)
	add := func(group []string, h usage.Hours) {
		t.add(append(group, formatHours(h.Device), formatHours(h.Chip), formatHours(h.MemoryGiB), formatHours(h.UnobservedDevice))...)
	}
	for _, item := range summary.Items {
		var group []string
		for _, dimension := range summary.By {
			group = append(group, cmp.Or(item.Group[dimension], "<none>"))
		}
		add(group, item.Hours)
	}
	if len(summary.Items) > 1 {
		group := make([]string, len(summary.By))
		group[0] = "TOTAL"
		add(group, summary.Total)
	}
	if summary.Total.UnobservedDevice == 0 {
		t.dropColumns(unobservedHeading)
	}
	return t
}

// formatHours gives two decimals, and more where a pod of seconds would otherwise show as nothing.
func formatHours(hours float64) string {
	decimals := 2
	if hours > 0 {
		decimals = max(decimals, 1-int(math.Floor(math.Log10(hours))))
	}
	return strconv.FormatFloat(hours, 'f', decimals, 64)
}

// usageCSV has no row of totals, so that the sum of each column is right.
func usageCSV(summary usage.Summary) [][]string {
	heading := []string{"first_day", "last_day"}
	for _, dimension := range summary.By {
		heading = append(heading, string(dimension))
	}
	rows := [][]string{append(heading, "device_hours", "chip_hours", "memory_gib_hours", "unobserved_device_hours", "unobserved_hours")}
	add := func(group []string, h usage.Hours, unobserved float64) {
		row := append([]string{summary.FirstDay, summary.LastDay}, group...)
		for _, hours := range []float64{h.Device, h.Chip, h.MemoryGiB, h.UnobservedDevice, unobserved} {
			row = append(row, strconv.FormatFloat(hours, 'f', 6, 64))
		}
		rows = append(rows, row)
	}
	for _, item := range summary.Items {
		var group []string
		for _, dimension := range summary.By {
			group = append(group, spreadsheetText(item.Group[dimension]))
		}
		add(group, item.Hours, 0)
	}
	if summary.UnobservedHours > 0 {
		add(slices.Repeat([]string{unobservedGroup}, len(summary.By)), usage.Hours{}, summary.UnobservedHours)
	}
	return rows
}

// spreadsheetText puts an apostrophe before text that a spreadsheet would take for a formula.
func spreadsheetText(text string) string {
	text = strings.TrimSpace(printable(text))
	if strings.IndexAny(text, "=+-@") == 0 {
		return "'" + text
	}
	return text
}
