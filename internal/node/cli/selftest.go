package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/driver"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/selftest"
)

type selftestFlags struct {
	*clusterFlags
	chip, dir string
	out       io.Writer
}

func selftestCommand(vendors []device.Vendor) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "selftest --chip CHIP",
		Short: "Carve, verify and destroy every profile on an idle, cordoned chip",
		Long: "Carve, verify and destroy every profile on an idle, cordoned chip, then restore its mode.\n" +
			"It writes a report and a model file for the simulator; attach both to a bug report.",
		Args: cobra.NoArgs,
	}
	s := selftestFlags{clusterFlags: addClusterFlags(cmd.Flags(), vendors)}
	cmd.Flags().StringVar(&s.chip, "chip", "", "the chip to test, such as gpu-0")
	cmd.Flags().StringVar(&s.dir, "report-dir", ".", "directory for the report and the model file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s.out = cmd.OutOrStdout()
		// The results say all that the log would.
		return s.run(klog.NewContext(cmd.Context(), klog.FromContext(cmd.Context()).V(1)))
	}
	return cmd
}

func (s selftestFlags) run(ctx context.Context) error {
	if err := s.complete(); err != nil {
		return err
	}
	if s.chip == "" {
		return errors.New("name the chip to test with --chip; `kerf inspect` lists them")
	}
	file, err := s.config(ctx)
	if err != nil {
		return err
	}
	config := file.Config
	// The configuration still gives templates, but forbids nothing here.
	config.Rules = append(config.Rules, v1alpha1.Rule{Settings: v1alpha1.Settings{
		Ignore: new(false), Mode: v1alpha1.Dynamic, MIGMode: v1alpha1.MIGAuto, Profiles: []string{"*"},
	}})
	problems := fmt.Errorf("this node has no chip %q; `kerf inspect` lists them", s.chip)
	for _, vendor := range s.vendors {
		if vendor.Library(s.host(vendor)) == "" {
			continue
		}
		backend := s.backend(vendor)
		defer backend.Close()
		found, err := inventory.Discover(ctx, backend, config)
		problems = errors.Join(problems, err)
		if i := slices.IndexFunc(found.Cards, func(card device.Card) bool { return card.HasChip(s.chip) }); i >= 0 {
			return s.test(ctx, selftest.Test{
				Claims: s.manager(vendor, backend, found), Backend: backend, Vendor: vendor, NodeName: s.name,
				Card: found.Cards[i], Chip: s.chip, Progress: s.progress,
			})
		}
	}
	return problems
}

func (s selftestFlags) test(ctx context.Context, test selftest.Test) error {
	if err := s.checkCordoned(ctx, test.Vendor, test.Card); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(s.dir, 0o755), os.MkdirAll(s.host(test.Vendor).PluginDir, 0o750)); err != nil {
		return fmt.Errorf("%w; run as root, and check --report-dir", err)
	}
	report, model, err := test.Run(ctx)
	if err != nil {
		return err
	}
	reportPath, modelPath := filepath.Join(s.dir, s.chip+"-report.yaml"), filepath.Join(s.dir, s.chip+"-model.yaml")
	reportFile, reportErr := yaml.Marshal(report)
	modelFile, modelErr := yaml.JSONToYAML(model)
	if err := errors.Join(reportErr, modelErr, os.WriteFile(reportPath, reportFile, 0o644), os.WriteFile(modelPath, modelFile, 0o644)); err != nil {
		return fmt.Errorf("%w; set --report-dir to a writable directory", err)
	}
	fmt.Fprintf(s.out, "Wrote %s and %s.\n", reportPath, modelPath)
	if report.Failed() {
		return fmt.Errorf("%s; attach both files to a bug report", cmp.Or(report.Error, "the test failed"))
	}
	return nil
}

// checkCordoned fails if anything could hand the card to a pod meanwhile.
func (s selftestFlags) checkCordoned(ctx context.Context, vendor device.Vendor, card device.Card) error {
	if err := kubelet.CheckNoRival(ctx, s.kubeletDir, vendor.Driver); err != nil {
		return err
	}
	usage, err := kubelet.AskUsage(ctx, s.kubeletDir)
	if err != nil && kubelet.Running(s.kubeletDir) { // without a kubelet there are no plugins
		return fmt.Errorf("cannot tell whether a device plugin serves %s: %w; try again once the kubelet answers", s.chip, err)
	}
	for chip, resource := range usage.PluginChips(vendor, []device.Card{card}) {
		return fmt.Errorf("a device plugin serves %s as %s; remove it from this node first", chip, resource)
	}
	published := inventory.OpenCatalog(s.host(vendor).PluginDir).Snapshot().Cards
	i := slices.IndexFunc(published, func(other device.Card) bool { return other.ID == card.ID })
	if i < 0 {
		return nil
	}
	if published[i].Name != card.Name {
		return fmt.Errorf("%s is published as %s; stop Kerf and run `kerf cleanup` first", card.ChipNames(), published[i].ChipNames())
	}
	if unlock, stopped, err := driver.Exclude(s.host(vendor)); err != nil {
		return err
	} else if stopped {
		unlock()
		return nil
	}
	client, err := s.client()
	if err != nil {
		return fmt.Errorf("cannot tell whether %s is cordoned: %w", s.chip, err)
	}
	return selftest.CheckCordoned(ctx, client, vendor.Driver, s.name, published[i])
}

func (s selftestFlags) progress(result selftest.Result) {
	outcome := "ok"
	if result.Error != "" {
		outcome = "FAILED: " + result.Error
	}
	fmt.Fprintf(s.out, "%-16s carve %-8s destroy %-8s %s\n", cmp.Or(result.Profile, "whole"),
		result.Create.Round(time.Millisecond), result.Destroy.Round(time.Millisecond), outcome)
}
