package kubectl

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/cluster/view"
)

func (p *plugin) mapCommand() *cobra.Command {
	var selector string
	cmd := &cobra.Command{
		Use:               "map [NODE...]",
		Short:             "Draw each chip, with what holds it and what is free",
		ValidArgsFunction: p.complete(nodeNames),
		RunE:              func(cmd *cobra.Command, names []string) error { return p.runMap(cmd.Context(), names, selector) },
	}
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "label selector for the nodes")
	return p.addReadFlags(cmd, allFormats...)
}

func (p *plugin) runMap(ctx context.Context, names []string, selector string) error {
	c, nodes, err := p.readNodes(ctx, names, selector)
	if err != nil {
		return err
	}
	gaps := view.ChipGaps(c)
	defer p.warnIfUseUnknown(gaps, "What is unknown may be free or not.")
	if p.printsData() {
		var chips []view.Chip
		for _, n := range nodes {
			chips = append(chips, view.Chips(c, n)...)
		}
		return p.printData(view.NewList(gaps, chips))
	}
	if len(nodes) == 0 {
		p.warn("No chips found.")
		return nil
	}
	picture := p.newPicture(len(gaps) > 0)
	for _, n := range nodes {
		picture.drawNode(n, view.Chips(c, n))
	}
	picture.drawLegend()
	return picture.out.Flush()
}
