package kubectl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

// usageOptions are the flags of the command usage.
type usageOptions struct {
	since, month, start, end string
	by                       []string
	allNamespaces            bool
}

func (p *plugin) usageCommand() *cobra.Command {
	var o usageOptions
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Add up the device time and memory time that namespaces have held",
		Long: "Add up the device time and memory time that namespaces have held, over whole days in UTC.\n\n" +
			"Device time counts each whole chip, partition and share as one. Chip time counts each as its fraction of a chip.",
		Example: "  kubectl kerf usage --since 7d --by day\n" +
			"  kubectl kerf usage -A --month 2026-11 --by label:team,model -o csv",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			given := slices.DeleteFunc([]string{"since", "month", "start"}, func(flag string) bool { return !cmd.Flags().Changed(flag) })
			if len(given) > 1 {
				return fmt.Errorf("--%s each choose the period; give one of them", strings.Join(given, " and --"))
			}
			return p.runUsage(cmd.Context(), o, time.Now())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.since, "since", "30d", "the last days including today, like 7d, or those that a time like 12h touches")
	flags.StringVar(&o.month, "month", "", "one month, like 2026-11")
	flags.StringVar(&o.start, "start", "", "the first day, like 2026-11-01")
	flags.StringVar(&o.end, "end", "", "the last day, with --start (default: today)")
	flags.StringSliceVar(&o.by, "by", []string{"namespace", "model", "size"}, "group by any of namespace, model, size, day and label:KEY")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "add up all namespaces, also those that have been deleted")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("by",
		cobra.FixedCompletions([]string{"namespace", "model", "size", "day", "label:"}, cobra.ShellCompDirectiveNoFileComp)))
	p.addOutputFlag(cmd, []string{formatJSON, formatYAML, formatCSV})
	return cmd
}

func (o usageOptions) period(now time.Time) (usage.Period, error) {
	switch {
	case o.start != "":
		return usage.Between(o.start, o.end, now)
	case o.end != "":
		return usage.Period{}, errors.New("--end needs --start; give the first day too")
	case o.month != "":
		return usage.InMonth(o.month, now)
	}
	return usage.Since(o.since, now)
}

func (p *plugin) runUsage(ctx context.Context, o usageOptions, now time.Time) error {
	period, err := o.period(now)
	if err != nil {
		return err
	}
	var grouping usage.Grouping
	if grouping.By, err = usage.ParseDimensions(o.by); err != nil {
		return fmt.Errorf("--by: %w", err)
	}
	if len(grouping.By) == 0 {
		return errors.New("--by is empty; use namespace, model, size, day or label:KEY")
	}
	client, err := p.client()
	if err != nil {
		return err
	}
	namespace := p.namespace()
	if o.allNamespaces {
		namespace = metav1.NamespaceAll
	}
	history, err := usage.Read(ctx, client.CoreV1().RESTClient(), usage.Query{Period: period, Namespace: namespace, By: grouping.By})
	if err != nil {
		return err
	}
	if keys := strings.Join(history.UnrecordedLabels(grouping.By), ", "); keys != "" {
		const remedy = "To record a label, add its key to controller.usage.labels in Kerf's chart"
		if grouping.NamespaceLabels, err = readNamespaceLabels(ctx, client, namespace); err != nil {
			return fmt.Errorf("%s was not recorded on every day, and the namespaces' labels cannot stand in: %w. %s", keys, err, remedy)
		}
		p.warn("%s was not recorded on every day, so the namespaces' present labels stand in. %s.", keys, remedy)
	}
	summary := history.Summarize(grouping, now)
	if err := p.printUsage(summary); err != nil {
		return err
	}
	p.explainUsage(history, summary, namespace, now)
	return nil
}

// readNamespaceLabels returns the labels of one namespace, or of all. A namespace that has been deleted has none.
func readNamespaceLabels(ctx context.Context, client kubernetes.Interface, name string) (map[string]map[string]string, error) {
	var namespaces []corev1.Namespace
	if name == metav1.NamespaceAll {
		list, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		namespaces = list.Items
	} else if namespace, err := client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err == nil {
		namespaces = append(namespaces, *namespace)
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	labels := map[string]map[string]string{}
	for _, namespace := range namespaces {
		labels[namespace.Name] = namespace.Labels
	}
	return labels, nil
}

// explainUsage says on standard error what the totals cover, and what they lack.
func (p *plugin) explainUsage(history *usage.History, summary usage.Summary, namespace string, now time.Time) {
	switch {
	case len(summary.Items) > 0:
	case !history.KeptSince.Before(history.Period.End):
		p.warn("Nothing was recorded for %s, or it is no longer kept. The records begin at %s UTC.",
			history.Period, history.KeptSince.Format(time.DateTime))
	case namespace == metav1.NamespaceAll:
		p.warn("No usage found for %s.", history.Period)
	default:
		p.warn("No usage found in the namespace %s for %s.", namespace, history.Period)
	}
	if !summary.Until.IsZero() && !p.printsData() {
		p.warn("The totals cover %s to %s UTC.", summary.From.Format(time.DateTime), summary.Until.Format(time.DateTime))
	}
	if history.Crowded {
		p.warn("A day had too many namespaces. The usage of the smallest is missing from their own totals; -A shows it as %s.", usage.Other)
	}
	if history.Outage(now) > 0 {
		p.warn("kerf-controller has stored no totals since %s UTC; check that it runs.", history.AccountedUntil.Format(time.DateTime))
	}
	if summary.UnobservedHours > 0 {
		p.warn("%s could not be observed. Claims that both began and ended in that time are missing.", hoursAsDuration(summary.UnobservedHours))
	}
	if summary.Total.UnobservedDevice > 0 {
		p.warn("Some claims began or ended at an unknown time. Up to %s of device time is shown as unobserved, and is not in the totals.",
			hoursAsDuration(summary.Total.UnobservedDevice))
	}
}

func hoursAsDuration(hours float64) time.Duration {
	return max(time.Duration(hours*float64(time.Hour)).Round(time.Second), time.Second)
}
