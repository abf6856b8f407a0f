package cli

import (
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/hami"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "import", Short: "Convert what was written for another system", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(&cobra.Command{
		Use:   "hami FILE",
		Short: "Convert HAMi's device config into Kerf's, or rewrite workloads to use claims",
		Long: "Convert HAMi's device config into Kerf's, or rewrite workloads to use claims.\n" +
			"The result goes to standard output, and what was corrected or left out to standard error. FILE - is standard input.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			input := cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				input = file
			}
			result, err := hami.Import(input)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			for _, note := range result.Notes {
				cmd.PrintErrln(strings.Join(strings.FieldsFunc(note, unicode.IsControl), " "))
			}
			_, err = cmd.OutOrStdout().Write(result.Output)
			return err
		},
	})
	return cmd
}
