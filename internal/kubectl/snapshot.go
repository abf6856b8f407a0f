package kubectl

import (
	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

func (p *plugin) snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "snapshot",
		Short:   "Print what the plugin reads, without pods' environment or commands, for --from",
		Example: "  kubectl kerf snapshot > cluster.json\n  kubectl kerf map --from cluster.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := p.readSnapshot(cmd.Context(), snapshot.Optional...)
			if err != nil {
				return err
			}
			p.warnIfUseUnknown(s.UnfilledGaps(), "The snapshot says so.")
			return p.printData(s.List())
		},
	}
	return p.addReadFlags(cmd, formatJSON, formatYAML)
}
