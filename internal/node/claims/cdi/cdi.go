// Package cdi keeps the CDI files through which the container runtime gives a
// claim's devices to containers. Names follow NVIDIA's DRA driver, since a
// restarted container asks for the ids that it was first given.
package cdi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	cdiapi "tags.cncf.io/container-device-interface/pkg/cdi"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// Specs are one driver's files in the CDI directory, one per claim. A caller
// that changes a claim's file holds the claim's lock. They are not synced: a
// power cut ends the containers too, and the journal has all that is in them.
type Specs struct{ dir, vendor string }

// New returns the files of a DRA driver in dir.
func New(dir, driver string) *Specs { return &Specs{dir: dir, vendor: "k8s." + driver} }

// Device is a partition and what a container needs to use it.
type Device struct {
	Partition device.Partition
	// FormerIDs lead to the partition too.
	FormerIDs []int
	// Aliases are more names for it, as Names returns them for other devices.
	Aliases []string
	Admin   bool
	Edits   device.Edits
}

// Names returns all the names by which a container may ask for the device,
// without the claim's UID. The first is its own.
func (d Device) Names() []string {
	names := []string{name(d.Partition.DeviceName, d.Partition.ID)}
	for _, id := range d.FormerIDs {
		names = append(names, name(d.Partition.DeviceName, id))
	}
	return append(names, d.Aliases...)
}

// DeviceOf returns the device after which one of those names was made.
func DeviceOf(name string) string {
	device, _, _ := strings.Cut(name, idMark)
	return device
}

// NamesDevice reports whether one of the names was made for the device.
func NamesDevice(names []string, deviceName string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return DeviceOf(name) == deviceName })
}

// Annotations let a file stand in for a lost journal.
const (
	claimAnnotation                   = "kerf.dev/claim"
	roleAnnotation                    = "kerf.dev/role"
	aliasAnnotation                   = "kerf.dev/alias-of"
	roleAdmin, roleFormer, roleStatic = "admin", "former", "static"
)

func (s *Specs) kind() string { return s.vendor + "/claim" }

func (s *Specs) fileName(uid types.UID) string { return fmt.Sprintf("%s-claim_%s.yaml", s.vendor, uid) }

// name includes the partition's id, if it has one: the hardware keeps no owner,
// so without the journal only this says whose the partition is.
func name(device string, id int) string {
	if id != 0 {
		return fmt.Sprintf("%s%s%d", device, idMark, id)
	}
	return device
}

func qualify(uid types.UID, name string) string { return string(uid) + "-" + name }

// idMark cannot be part of a device's name.
const idMark = "."

// leadsTo reports whether an entry gives a claim's device, under any name.
func leadsTo(entry cdispec.Device, uid types.UID, p device.Partition) bool {
	if target, isAlias := entry.Annotations[aliasAnnotation]; isAlias {
		return target == p.DeviceName
	}
	return DeviceOf(entry.Name) == qualify(uid, p.DeviceName)
}

// ID returns the id by which the kubelet asks for a claim's partition.
func (s *Specs) ID(uid types.UID, p device.Partition) string {
	return s.kind() + "=" + qualify(uid, name(p.DeviceName, p.ID))
}

// Put adds devices to a claim's file, or brings them up to date.
func (s *Specs) Put(uid types.UID, claim string, devices ...Device) error {
	return s.update(uid, func(spec *cdispec.Spec) {
		spec.Annotations = map[string]string{claimAnnotation: claim}
		for _, d := range devices {
			drop(spec, uid, d.Partition)
			spec.ContainerEdits = d.Edits.Common
			for i, name := range d.Names() {
				addEntry(spec, cdispec.Device{Name: qualify(uid, name), ContainerEdits: d.Edits.Device, Annotations: d.annotations(i)})
			}
		}
	})
}

// annotations says what the entry for the i-th of the device's names stands for.
func (d Device) annotations(i int) map[string]string {
	switch {
	case i > len(d.FormerIDs):
		// The role keeps an older Kerf from adopting the device that the name mentions.
		return map[string]string{roleAnnotation: roleFormer, aliasAnnotation: d.Partition.DeviceName}
	case i > 0:
		return map[string]string{roleAnnotation: roleFormer}
	case d.Admin:
		return map[string]string{roleAnnotation: roleAdmin}
	case d.Partition.Static:
		return map[string]string{roleAnnotation: roleStatic}
	}
	return nil
}

// addEntry keeps names unique. An alias gives way to the device that has the name.
func addEntry(spec *cdispec.Spec, entry cdispec.Device) {
	i := slices.IndexFunc(spec.Devices, func(other cdispec.Device) bool { return other.Name == entry.Name })
	if i < 0 {
		spec.Devices = append(spec.Devices, entry)
	} else if entry.Annotations[aliasAnnotation] == "" {
		spec.Devices[i] = entry
	}
}

// Delete takes a device out of a claim's file, and the file goes with the last.
// A full disk has no room for the shorter file, so there the whole file goes;
// the journal brings back the other devices once there is room.
func (s *Specs) Delete(uid types.UID, p device.Partition) error {
	err := s.update(uid, func(spec *cdispec.Spec) { drop(spec, uid, p) })
	if durable.IsFull(err) {
		return s.Purge(uid)
	}
	return err
}

// Purge removes a claim's file, whatever is in it.
func (s *Specs) Purge(uid types.UID) error {
	return durable.Unlink(filepath.Join(s.dir, s.fileName(uid)))
}

// Tidy removes what interrupted writes left of a claim's file.
func (s *Specs) Tidy(uid types.UID) error { return durable.RemoveScraps(s.dir, s.fileName(uid)) }

func drop(spec *cdispec.Spec, uid types.UID, p device.Partition) {
	spec.Devices = slices.DeleteFunc(spec.Devices, func(d cdispec.Device) bool { return leadsTo(d, uid, p) })
}

func (s *Specs) update(uid types.UID, change func(*cdispec.Spec)) error {
	path := filepath.Join(s.dir, s.fileName(uid))
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	spec := parse(old)
	spec.Kind = s.kind()
	change(spec)
	if len(spec.Devices) == 0 {
		return durable.Unlink(path)
	}
	data, err := encode(spec)
	// The runtime reads the whole directory again at each write.
	if err != nil || bytes.Equal(data, old) {
		return err
	}
	if err := durable.Replace(path, data, 0o644); err != nil {
		return fmt.Errorf("write the CDI file: %w; check that %s is writable and has room", err, s.dir)
	}
	return nil
}

// parse reads a damaged file as an empty one: all in it can be made again.
func parse(data []byte) *cdispec.Spec {
	// Kerf's own files are JSON, which reads ten times quicker as such.
	var own cdispec.Spec
	if len(data) == 0 || json.Unmarshal(data, &own) == nil {
		return &own
	}
	if spec, err := cdiapi.ParseSpec(data); err == nil && spec != nil {
		return spec
	}
	return &cdispec.Spec{}
}

// encode writes JSON, which is also YAML and much quicker to produce.
func encode(spec *cdispec.Spec) (data []byte, err error) {
	slices.SortFunc(spec.Devices, func(a, b cdispec.Device) int { return strings.Compare(a.Name, b.Name) })
	// The lowest version lets older runtimes read the file.
	if spec.Version, err = cdispec.MinimumRequiredVersion(spec); err != nil {
		return nil, err
	}
	return json.MarshalIndent(spec, "", "  ")
}
