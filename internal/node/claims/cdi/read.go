package cdi

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/util/durable"
)

// uidLength is that of the UUIDs that the API server gives out.
const uidLength = 36

// DeviceRef is what a CDI id says: that a claim was given a device.
type DeviceRef struct {
	UID    types.UID
	Device string
	// ID is the partition's, or 0.
	ID int
	// Own and Foreign say who wrote the file that has it, if it is from one.
	Own, Foreign bool
	// The rest is known only from Kerf's own files.
	FormerIDs     []int
	Aliases       []string
	Claim         types.NamespacedName
	Admin, Static bool
}

// ParseID reads one of this driver's CDI ids.
func (s *Specs) ParseID(id string) (DeviceRef, bool) {
	name, ok := strings.CutPrefix(id, s.kind()+"=")
	if !ok || len(name) < uidLength {
		return DeviceRef{}, false
	}
	return parseName(types.UID(name[:uidLength]), name)
}

func parseName(uid types.UID, name string) (DeviceRef, bool) {
	rest, ok := strings.CutPrefix(name, string(uid)+"-")
	device, id, hasID := strings.Cut(rest, idMark)
	grant := DeviceRef{UID: uid, Device: device}
	if hasID {
		var err error
		grant.ID, err = strconv.Atoi(id)
		ok = ok && err == nil
	}
	return grant, ok
}

// DeviceRefs returns what a claim's file hands to containers.
func (s *Specs) DeviceRefs(uid types.UID) ([]DeviceRef, error) {
	data, err := os.ReadFile(filepath.Join(s.dir, s.fileName(uid)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	spec := parse(data)
	namespace, name, _ := strings.Cut(spec.Annotations[claimAnnotation], "/")
	var grants []DeviceRef
	former, aliases := map[string][]int{}, map[string][]string{}
	for _, d := range spec.Devices {
		if target, isAlias := d.Annotations[aliasAnnotation]; isAlias {
			aliases[target] = append(aliases[target], strings.TrimPrefix(d.Name, qualify(uid, "")))
		} else if grant, ok := parseName(uid, d.Name); ok && d.Annotations[roleAnnotation] == roleFormer {
			former[grant.Device] = append(former[grant.Device], grant.ID)
		} else if ok {
			grant.Claim = types.NamespacedName{Namespace: namespace, Name: name}
			grant.Admin = d.Annotations[roleAnnotation] == roleAdmin
			grant.Static = d.Annotations[roleAnnotation] == roleStatic
			grant.Own = spec.Annotations[claimAnnotation] != ""
			grant.Foreign = !grant.Own
			grants = append(grants, grant)
		}
	}
	for i := range grants {
		grants[i].FormerIDs = former[grants[i].Device]
		grants[i].Aliases = aliases[grants[i].Device]
	}
	return grants, nil
}

// Claims returns the claims that have a file.
func (s *Specs) Claims() ([]types.UID, error) {
	names, err := durable.Names(s.dir)
	prefix, suffix, _ := strings.Cut(s.fileName("*"), "*")
	var uids []types.UID
	for _, name := range names {
		if strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix) {
			uids = append(uids, types.UID(name[len(prefix):len(name)-len(suffix)]))
		}
	}
	return uids, err
}
