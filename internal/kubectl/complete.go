package kubectl

import (
	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// complete returns a shell completion that offers the names that find finds in the cluster.
func (p *plugin) complete(find func(*cluster.Cluster) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		c, err := p.readCluster(cmd.Context())
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		return find(c), cobra.ShellCompDirectiveNoFileComp
	}
}

func nodeNames(c *cluster.Cluster) (names []string) {
	for _, n := range c.Nodes {
		if len(n.Chips) > 0 {
			names = append(names, n.Name)
		}
	}
	return names
}

func chipNames(c *cluster.Cluster) (names []string) {
	for _, n := range c.Nodes {
		for _, chip := range n.Chips {
			names = append(names, n.Name+"/"+chip.DisplayName())
		}
	}
	return names
}

func (p *plugin) pendingPodNames(c *cluster.Cluster) (names []string) {
	for _, pod := range c.PendingPods(p.namespace()) {
		names = append(names, pod.Name)
	}
	return names
}
