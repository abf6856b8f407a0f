package kubectl

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kerf-dra/kerf/internal/cluster"
)

const defaultWidth, minWidth, maxWidth = 80, 40, 240

// look is how a state is drawn: a character that tells it without colour, and
// the colour's ANSI code.
type look struct{ fill, colour string }

var looks = map[cluster.State]look{
	cluster.Held:      {" ", "97;44"},
	cluster.Free:      {".", "32"},
	cluster.Stranded:  {"~", "2"},
	cluster.Withheld:  {"/", "33"},
	cluster.Unhealthy: {"!", "1;31"},
	cluster.Unknown:   {"?", "2"},
}

// picture draws chips as bars.
type picture struct {
	out          *bufio.Writer
	width        int
	colour, wide bool
	shown        []cluster.State
}

func (p *plugin) newPicture() *picture {
	width := defaultWidth
	if file, ok := p.Out.(*os.File); ok {
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
			width = columns
		}
	}
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil {
		width = columns
	}
	return &picture{out: bufio.NewWriter(p.Out), width: min(max(width, minWidth), maxWidth), colour: printers.AllowsColorOutput(p.Out), wide: p.output == formatWide}
}

func (pic *picture) paint(colour, text string) string {
	if !pic.colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (pic *picture) node(n *cluster.Node, chips []chipView) {
	margin := 0
	for _, chip := range chips {
		margin = max(margin, len(chip.Name)+3)
	}
	for i, chip := range chips {
		if i == 0 || chip.Model != chips[i-1].Model {
			heading := n.Name + ": " + chip.Model
			if n.Closed() {
				heading += " (the node is cordoned or not ready)"
			}
			fmt.Fprintln(pic.out, pic.paint("1", plain(heading)))
		}
		pic.chip(chip, margin)
	}
	for _, problem := range n.Problems() {
		fmt.Fprintln(pic.out, "  "+plain(problem))
	}
	fmt.Fprintln(pic.out)
}

// chip draws a bar, and under it the pods and the taints.
func (pic *picture) chip(chip chipView, margin int) {
	var bar, pods strings.Builder
	column := func(unit int64) int {
		return int(float64(unit) / float64(chip.Units) * float64(max(pic.width-margin, 0)))
	}
	for _, s := range chip.Segments {
		width, look := column(s.Start+s.Size)-column(s.Start), looks[s.State]
		text, holder := strings.Repeat(look.fill, width), ""
		if s.State == cluster.Held && width >= 2 {
			text, holder = "["+fit(s.Profile, width-2)+"]", pic.holder(s)
		} else if !slices.Contains(pic.shown, s.State) {
			pic.shown = append(pic.shown, s.State)
		}
		bar.WriteString(pic.paint(look.colour, text))
		pods.WriteString(fit("", min(width, 1)) + fit(holder, width-1))
	}
	fmt.Fprintf(pic.out, "  %-*s%s\n", margin-2, plain(chip.Name), bar.String())
	indent := strings.Repeat(" ", margin)
	if line := strings.TrimRight(pods.String(), " "); line != "" {
		fmt.Fprintln(pic.out, indent+line)
	}
	for _, taint := range chip.Taints {
		fmt.Fprintln(pic.out, indent+" "+pic.paint(looks[cluster.Withheld].colour, "tainted "+plain(taint)))
	}
}

func (pic *picture) holder(s segmentView) string {
	holder := "claim " + s.Claim
	if len(s.Pods) > 0 {
		holder = cell(s.Pods, 1)
	}
	if pic.wide {
		return s.Namespace + "/" + holder
	}
	return holder
}

// fit pads text to a width, or cuts out its middle: pods differ at their ends.
func fit(text string, width int) string {
	runes := []rune(plain(text))
	if width <= 0 {
		return ""
	} else if len(runes) <= width {
		return string(runes) + strings.Repeat(" ", width-len(runes))
	}
	tail := (width - 1) / 2
	return string(runes[:width-1-tail]) + "…" + string(runes[len(runes)-tail:])
}

func (pic *picture) finish() error {
	legend := []string{pic.paint(looks[cluster.Held].colour, "[ ]") + " held"}
	slices.Sort(pic.shown)
	for _, state := range pic.shown {
		if state != cluster.Held {
			legend = append(legend, pic.paint(looks[state].colour, strings.Repeat(looks[state].fill, 3))+" "+string(state))
		}
	}
	fmt.Fprintln(pic.out, strings.Join(legend, "   "))
	return pic.out.Flush()
}
