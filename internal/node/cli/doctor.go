package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/doctor"
)

const doctorTimeout = 2 * time.Minute

func doctorCommand(vendors []device.Vendor) *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Check, read-only, what Kerf needs of this node and its cluster", Args: cobra.NoArgs}
	c := addClusterFlags(cmd.Flags(), vendors)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := c.complete(); err != nil {
			return err
		}
		findings := c.diagnose(cmd.Context(), unknownVariables(cmd.Root(), os.Environ()))
		return printFindings(cmd.OutOrStdout(), findings)
	}
	return cmd
}

// diagnose checks the configuration and the environment, and then the node.
func (c *clusterFlags) diagnose(ctx context.Context, unknownVariables []string) (findings []doctor.Finding) {
	ctx, cancel := context.WithTimeout(ctx, doctorTimeout)
	defer cancel()
	c.roots.ReadOnly = true
	options := doctor.Options{NodeName: c.name, HostRoot: c.roots.Root, KubeletDir: c.kubeletDir, CDIDir: c.cdiDir, HookDir: c.hookDir}
	options.Client, options.ClientErr = c.client()
	for _, vendor := range c.vendors {
		pool := c.newPool(vendor)
		defer pool.Close()
		options.Vendors = append(options.Vendors, doctor.Vendor{Vendor: vendor, Host: c.host(vendor), Backend: pool})
	}

	report := func(verdict doctor.Verdict, check, detail string) {
		findings = append(findings, doctor.Finding{Verdict: verdict, Check: check, Detail: detail})
	}
	file, err := c.readConfig(ctx)
	if err != nil {
		report(doctor.Fail, "configuration", err.Error())
	} else {
		options.Config = file.Config
		report(doctor.OK, "configuration", fmt.Sprintf("rules for this node: %d", len(file.Rules)))
	}
	for _, warning := range file.Warnings {
		report(doctor.Warn, "configuration", warning)
	}
	if len(unknownVariables) > 0 {
		names := strings.Join(unknownVariables, ", ")
		report(doctor.Warn, "environment", "no flag is set by "+names+"; check the spelling against `kerf run --help`")
	}
	return append(findings, doctor.Run(ctx, options)...)
}

// printFindings prints a table, and returns an error if any check failed.
func printFindings(out io.Writer, findings []doctor.Finding) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	failures := 0
	for _, finding := range findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", finding.Verdict, finding.Check, strings.ReplaceAll(finding.Detail, "\n", "\n\t\t"))
		if finding.Verdict == doctor.Fail {
			failures++
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if failures > 0 {
		return fmt.Errorf("%d of the checks failed", failures)
	}
	return nil
}
