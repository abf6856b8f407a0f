package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"
)

// variableFor returns the environment variable that sets a flag.
func variableFor(flag *pflag.Flag) string {
	return "KERF_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// readEnvironment sets the flags that the command line left out.
func readEnvironment(flags *pflag.FlagSet) (errs error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		value := os.Getenv(variableFor(flag))
		if value == "" || flag.Changed || flag.Name == "version" || flag.Name == "help" {
			return
		}
		if err := flags.Set(flag.Name, value); err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s: %w", variableFor(flag), err))
		}
	})
	return errs
}

// foreignVariable matches names that start like a flag's and are none: those that
// the kubelet sets for a Service whose name starts with kerf, and the lab's.
var foreignVariable = regexp.MustCompile(`_SERVICE_(HOST|PORT)|_PORT(_\d+_\w+)?$|^KERF_LAB_`)

// unknownVariables returns the KERF_ variables that set no flag of any command.
// Nothing refuses them, since a Kerf that is rolled back must still start.
func unknownVariables(root *cobra.Command, environment []string) (unknown []string) {
	known := sets.New[string]()
	addVariables(known, root)
	for _, entry := range environment {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(strings.ToUpper(name), "KERF_") && !known.Has(name) && !foreignVariable.MatchString(name) {
			unknown = append(unknown, name)
		}
	}
	slices.Sort(unknown)
	return unknown
}

// addVariables adds the variables of the flags of a command and its subcommands.
func addVariables(variables sets.Set[string], cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { variables.Insert(variableFor(flag)) })
	for _, subcommand := range cmd.Commands() {
		addVariables(variables, subcommand)
	}
}
