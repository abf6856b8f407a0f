package nvidia

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// Behaviour is how a GPU acts where NVIDIA's sources allow more than one way.
type Behaviour struct {
	// NamesAlways lets the versioned profile call answer while MIG is off. The
	// kernel driver allows that from 550 on, and NVML's header says otherwise.
	NamesAlways bool
	// Rebinds makes a switch of MIG mode end the handles of the process that
	// switched, too.
	Rebinds bool
	// OnFabric puts the GPU on an NVSwitch fabric. Registration is how long the
	// GPU takes to join the fabric again after its last instance has gone.
	OnFabric     bool
	Registration time.Duration
}

// group is a run of identical GPUs, with the options of its hardware description.
type group struct {
	model     Model
	behaviour Behaviour
	migOn     bool
	// driver is the zero value unless an option names a driver.
	driver Driver
}

func parseGroup(described core.Group) (group, error) {
	model, err := ParseModel(described.Model)
	if err != nil {
		return group{}, err
	}
	g := group{model: model, migOn: model.hasMIG() && model.switchNeedsReset()}
	for _, option := range described.Options {
		if err := g.apply(option); err != nil {
			return group{}, err
		}
	}
	if g.migOn && !model.hasMIG() {
		return group{}, errors.New("it has no MIG: leave out mig=on")
	}
	return g, nil
}

func (g *group) apply(option string) (err error) {
	switch name, value, _ := strings.Cut(option, "="); {
	case option == "mig=on", option == "mig=off":
		g.migOn = value == "on"
	case option == "names=always":
		g.behaviour.NamesAlways = true
	case option == "switch=rebind":
		g.behaviour.Rebinds = true
	case name == "driver":
		g.driver, err = parseDriver(value)
	case name == "fabric":
		g.behaviour.OnFabric = true
		g.behaviour.Registration, err = time.ParseDuration(value)
		if err != nil || g.behaviour.Registration < 0 {
			return fmt.Errorf("%q is not a duration: write one like fabric=2s", value)
		}
	default:
		return fmt.Errorf("unknown option %q: choose mig=on or mig=off, driver=VERSION, fabric=DURATION, names=always or switch=rebind", option)
	}
	return err
}

// releases has one release of each driver branch, the oldest first.
var releases = []Driver{
	{"525.147.05", 12000}, {"535.104.05", 12020}, {"545.23.08", 12030}, {"550.54.15", 12040}, {"555.42.06", 12050},
	{"560.35.03", 12060}, {"565.57.01", 12070}, {"570.86.15", 12080}, {"575.57.08", 12090}, defaultDriver, {"590.44.01", 13010},
	{"615.0", 13040},
}

var driverBranch = regexp.MustCompile(`^\d{3,4}$`)

// parseDriver reads a version like "535.104.05", or a branch like "535". The
// CUDA version is that of the nearest known branch that is not newer.
func parseDriver(version string) (Driver, error) {
	bare := driverBranch.MatchString(version)
	if !bare && !driverVersion.MatchString(version) {
		return Driver{}, fmt.Errorf("%q is not a driver version: write one like 535.104.05, or a branch like 535", version)
	}
	driver := Driver{Version: version}
	if bare {
		driver.Version += ".0"
	}
	nearest := releases[0]
	for _, release := range releases {
		if release.branch() <= driver.branch() {
			nearest = release
		}
	}
	if bare && nearest.branch() == driver.branch() {
		return nearest, nil
	}
	driver.CUDA = nearest.CUDA
	return driver, nil
}

// branch is the 535 of "535.104.05".
func (d Driver) branch() int {
	major, _, _ := strings.Cut(d.Version, ".")
	branch, _ := strconv.Atoi(major) // every version has been checked against driverVersion
	return branch
}

// Before reports whether the driver belongs to an earlier branch.
func (d Driver) Before(branch int) bool { return d.branch() < branch }
