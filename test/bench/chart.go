package main

import (
	"fmt"
	"html"
	"os"
	"strings"
)

// drawChart writes a group of bars for each workload.
func drawChart(path string, results []comparison) error {
	const width, left, top, bar, gap, longest = 760, 250, 64, 14, 14, 440
	series := []struct {
		policy
		label, colour string
	}{{baseline, "name order", "#9aa0a6"}, {fixed, "fixed", "#8ab4f8"}, {packed, "pack", "#1a56c4"}}
	most := 0.001
	for _, r := range results {
		for _, s := range series {
			most = max(most, r.outcomes[s.policy].rejectedShare())
		}
	}
	group := len(series)*bar + gap
	var svg strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	height := top + len(results)*group
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`, width, height)
	line(`<rect width="100%%" height="100%%" fill="white"/>`)
	line(`<text x="%d" y="22" font-size="15" font-weight="bold">Requested compute that is rejected (less is better)</text>`, left)
	for i, s := range series {
		x := left + 100*i
		line(`<rect x="%d" y="36" width="12" height="12" fill="%s"/><text x="%d" y="46">%s</text>`, x, s.colour, x+18, s.label)
	}
	for i, r := range results {
		line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, top+i*group+group/2-3, html.EscapeString(r.name))
		for j, s := range series {
			share, y := r.outcomes[s.policy].rejectedShare(), top+i*group+j*bar
			length := int(longest * share / most)
			line(`<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`, left, y, length, bar-2, s.colour)
			line(`<text x="%d" y="%d">%s</text>`, left+length+5, y+bar-4, percent(share))
		}
	}
	line(`</svg>`)
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}
