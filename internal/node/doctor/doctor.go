// Package doctor checks what Kerf needs of a node and its cluster. It changes
// nothing.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
)

// Verdict is the outcome of a check.
type Verdict string

// A warning does not keep Kerf from serving, or the check could not be made.
const (
	OK   Verdict = "ok"
	Warn Verdict = "warn"
	Fail Verdict = "FAIL"
)

// Finding is one check. Unless it is OK, its detail ends in a remedy.
type Finding struct {
	Verdict       Verdict
	Check, Detail string
}

// Vendor is one kind of hardware to look for.
type Vendor struct {
	device.Vendor
	Host    device.Host
	Backend device.Backend
}

// Patient is the node to examine.
type Patient struct {
	Vendors []Vendor
	Config  v1alpha1.Config
	// Client is nil where ClientErr says why there is none.
	Client    kubernetes.Interface
	ClientErr error

	NodeName, HostRoot, KubeletDir, CDIDir, HookDir string
}

type examination struct {
	Patient
	findings []Finding
	chips    []device.Chip
	present  []presentVendor
}

// presentVendor is a vendor whose library the node has, and the cards to serve.
type presentVendor struct {
	Vendor
	cards []device.Card
}

// offers returns the devices that the hardware and the configuration give now.
func (v presentVendor) offers() (devices []device.AllocatableDevice) {
	for _, card := range v.cards {
		devices = append(devices, card.Devices...)
	}
	return devices
}

// knownOffers adds the devices that a running Kerf still publishes, such as
// those of a chip that is lost.
func (v presentVendor) knownOffers() []device.AllocatableDevice {
	devices := v.offers()
	for _, card := range inventory.OpenCatalog(v.Host.PluginDir).Snapshot().Cards {
		for _, published := range card.Devices {
			if !slices.ContainsFunc(devices, func(dev device.AllocatableDevice) bool { return dev.DeviceName == published.DeviceName }) {
				devices = append(devices, published)
			}
		}
	}
	return devices
}

func (e *examination) note(verdict Verdict, check, format string, args ...any) {
	e.findings = append(e.findings, Finding{verdict, check, fmt.Sprintf(format, args...)})
}

// require notes err as a failure, or else the good news.
func (e *examination) require(check string, err error, good string) bool {
	if err != nil {
		e.note(Fail, check, "%v", err)
	} else {
		e.note(OK, check, "%s", good)
	}
	return err == nil
}

// Examine runs every check.
func Examine(ctx context.Context, patient Patient) []Finding {
	e := &examination{Patient: patient}
	usage := e.kubelet(ctx)
	for _, vendor := range e.Vendors {
		if vendor.Library(vendor.Host) != "" {
			cards := e.vendor(ctx, vendor, usage)
			e.present = append(e.present, presentVendor{vendor, cards})
		}
	}
	if len(e.present) == 0 {
		for _, vendor := range e.Vendors {
			e.note(Fail, vendor.Name+" driver", "its library is not under %s; if this node has such chips, install the driver or set --%s-driver-root", vendor.Host.DriverRoot, vendor.Name)
		}
	}
	e.rules()
	e.runtime(e.cluster(ctx))
	return e.findings
}

// rules finds patterns that are misspelt, or meant for other nodes.
func (e *examination) rules() {
	for _, rule := range e.Config.Rules {
		if len(e.chips) > 0 && !slices.ContainsFunc(e.chips, func(chip device.Chip) bool { return rule.Match.Selects(chip.Model, chip.Name) }) {
			e.note(Warn, "configuration", "the rule for models %q and chips %q matches no chip here; `kerf inspect` shows their names", rule.Match.Models, rule.Match.Chips)
		}
	}
}

func (e *examination) kubelet(ctx context.Context) (usage kubelet.Usage) {
	_, err := os.Stat(kubelet.RegistryDir(e.KubeletDir))
	if err == nil {
		usage, err = kubelet.AskUsage(ctx, e.KubeletDir)
	}
	if err != nil {
		err = fmt.Errorf("%w; check that the kubelet runs, that you are root, and --kubelet-dir", err)
	}
	e.require("kubelet", err, "answers under "+e.KubeletDir)
	return usage
}

// vendor checks one vendor's driver, and returns the cards to serve.
func (e *examination) vendor(ctx context.Context, v Vendor, usage kubelet.Usage) []device.Card {
	e.require(v.Name+" DRA driver name", kubelet.CheckNoRival(ctx, e.KubeletDir, v.Driver), "no other program serves "+v.Driver)
	found, err := inventory.OpenCatalog(v.Host.PluginDir).Discover(ctx, v.Backend, e.Config)
	if !e.require(v.Name+" driver", err, v.Library(v.Host)) {
		return nil
	}
	for _, problem := range found.Problems {
		e.note(Fail, v.Name+" cards", "%s", problem)
	}
	for _, card := range found.Cards {
		e.chips = append(e.chips, card.Chips...)
	}
	cards := slices.DeleteFunc(found.Cards, func(card device.Card) bool { return card.Ignored })
	if len(cards) == 0 {
		if len(found.Problems) == 0 {
			e.note(Warn, v.Name+" cards", "there are none to serve; see `kerf inspect`")
		}
		return nil
	}
	e.require(v.Name+" device nodes", handover(ctx, v, cards), "containers can be given the nodes and libraries")
	e.require(v.Name+" files", e.files(v), "all that Kerf writes is in place")
	e.hooks(ctx, v)

	plugins := usage.PluginChips(v.Vendor, cards)
	if err = nil; len(plugins) > 0 {
		chips := slices.Sorted(maps.Keys(plugins))
		err = fmt.Errorf("one serves %s as %s; remove it from this node and let its pods end", strings.Join(chips, ", "), plugins[chips[0]])
	}
	e.require(v.Name+" device plugins", err, "none serves these chips")
	e.modeSwitch(ctx, v, cards)
	return cards
}

// handover works out what a container would get for each whole chip.
func handover(ctx context.Context, v Vendor, cards []device.Card) error {
	for _, card := range cards {
		for _, chip := range card.Chips {
			if _, err := v.Backend.Edits(ctx, device.Partition{Card: card.Address, PartitionSpec: device.PartitionSpec{DeviceName: chip.Name, Chips: []string{chip.Name}}}); err != nil {
				return fmt.Errorf("%s: %w", chip.Name, err)
			}
		}
	}
	return nil
}

func (e *examination) files(v Vendor) (errs error) {
	for _, path := range append([]string{v.Host.PluginDir, e.CDIDir}, v.WritablePaths...) {
		// What does not exist yet is made in its nearest parent that does.
		nearest := path
		for errors.Is(unix.Access(nearest, unix.F_OK), unix.ENOENT) && nearest != filepath.Dir(nearest) {
			nearest = filepath.Dir(nearest)
		}
		if err := unix.Access(nearest, unix.W_OK); err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s: %w; run as root, with that path writable", path, err))
		}
	}
	return errs
}
