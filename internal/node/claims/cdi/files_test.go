package cdi

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	cdiapi "tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/kerf-dra/kerf/internal/device"
)

const (
	uid    = types.UID("11111111-2222-3333-4444-555555555555")
	prefix = "k8s.example.com/claim=" + string(uid) + "-"
)

func newFiles(t *testing.T) *Files { return New(t.TempDir(), "example.com") }

// newDevice returns a device whose one edit says which device it is.
func newDevice(name string, id int) Device {
	dev := Device{Partition: device.Partition{PartitionSpec: device.PartitionSpec{DeviceName: name}, ID: id}}
	dev.Edits.Device.Env = []string{"DEVICE=" + name}
	return dev
}

// resolved returns, for each name that a container runtime finds, the edit that it leads to.
func resolved(t *testing.T, files *Files) map[string]string {
	cache, err := cdiapi.NewCache(cdiapi.WithSpecDirs(files.dir), cdiapi.WithAutoRefresh(false))
	require.NoError(t, err)
	require.Empty(t, cache.GetErrors())
	found := map[string]string{}
	for _, id := range cache.ListDevices() {
		found[id[len(prefix):]] = cache.GetDevice(id).ContainerEdits.Env[0]
	}
	return found
}

func TestIDsCanBeParsedBack(t *testing.T) {
	files := newFiles(t)
	for id, want := range map[int]string{0: prefix + "npu-0", 101: prefix + "npu-0.101"} {
		require.Equal(t, want, files.ID(uid, newDevice("npu-0", id).Partition))
		ref, ok := files.ParseID(want)
		require.True(t, ok)
		require.Equal(t, DeviceRef{UID: uid, Device: "npu-0", ID: id}, ref)
	}
	for _, id := range []string{"", "k8s.other.com/claim=" + string(uid) + "-a", "k8s.example.com/claim=short-a", prefix + "a.x"} {
		_, ok := files.ParseID(id)
		require.False(t, ok, id)
	}
}

func TestDeviceComesAndGoesWithAllItsNames(t *testing.T) {
	files, a, b := newFiles(t), newDevice("a", 101), newDevice("b", 0)
	a.FormerIDs, a.Aliases = []int{100}, []string{"replaced.7"}
	require.NoError(t, files.Put(uid, "ns/n", a, b))
	want := map[string]string{"a.101": "DEVICE=a", "a.100": "DEVICE=a", "replaced.7": "DEVICE=a", "b": "DEVICE=b"}
	require.Equal(t, want, resolved(t, files))

	require.NoError(t, files.RemoveDevice(uid, a.Partition))
	require.Equal(t, map[string]string{"b": "DEVICE=b"}, resolved(t, files))
	require.NoError(t, files.RemoveDevice(uid, b.Partition))
	require.NoFileExists(t, files.path(uid))
}

func TestAliasGivesWayToTheDeviceOfThatName(t *testing.T) {
	a, b := newDevice("a", 0), newDevice("b", 0)
	a.Aliases = []string{"b"}
	for _, devices := range [][]Device{{a, b}, {b, a}} {
		files := newFiles(t)
		require.NoError(t, files.Put(uid, "ns/n", devices...))
		require.Equal(t, "DEVICE=b", resolved(t, files)["b"])
	}
}

func TestFileSaysEnoughToRebuildItsRecords(t *testing.T) {
	files, admin, moved, static := newFiles(t), newDevice("admin", 0), newDevice("moved", 101), newDevice("static", 0)
	admin.Admin, static.Partition.Static = true, true
	moved.FormerIDs, moved.Aliases = []int{100}, []string{"replaced"}
	require.NoError(t, files.Put(uid, "ns/n", admin, moved, static))

	refs, err := files.DeviceRefs(uid)
	require.NoError(t, err)
	claim := types.NamespacedName{Namespace: "ns", Name: "n"}
	require.Equal(t, []DeviceRef{
		{UID: uid, Claim: claim, Own: true, Device: "admin", Admin: true},
		{UID: uid, Claim: claim, Own: true, Device: "moved", ID: 101, FormerIDs: []int{100}, Aliases: []string{"replaced"}},
		{UID: uid, Claim: claim, Own: true, Device: "static", Static: true},
	}, refs)
}

func TestAnotherDriversYAMLIsRead(t *testing.T) {
	files := newFiles(t)
	yaml := "cdiVersion: 0.5.0\nkind: k8s.example.com/claim\ndevices:\n- name: " + string(uid) + "-gpu-0\n"
	require.NoError(t, os.WriteFile(files.path(uid), []byte(yaml), 0o600))
	refs, err := files.DeviceRefs(uid)
	require.NoError(t, err)
	require.Equal(t, []DeviceRef{{UID: uid, Device: "gpu-0", Foreign: true}}, refs)
}

func TestDamagedFileIsReplacedAndUnchangedFileIsNot(t *testing.T) {
	files := newFiles(t)
	require.NoError(t, os.WriteFile(files.path(uid), []byte("{torn"), 0o600))
	put := func() os.FileInfo {
		require.NoError(t, files.Put(uid, "ns/n", newDevice("a", 0)))
		info, err := os.Stat(files.path(uid))
		require.NoError(t, err)
		return info
	}
	first := put()
	require.Equal(t, map[string]string{"a": "DEVICE=a"}, resolved(t, files))
	require.True(t, os.SameFile(first, put()))
}

func TestOnlyThisDriversFilesAreListed(t *testing.T) {
	files := newFiles(t)
	require.NoError(t, files.Put(uid, "ns/n", newDevice("a", 0)))
	temp := filepath.Join(files.dir, "."+files.fileName(uid)+"123")
	for _, path := range []string{temp, filepath.Join(files.dir, "k8s.other.com-claim_x.yaml")} {
		require.NoError(t, os.WriteFile(path, nil, 0o600))
	}
	uids, err := files.Claims()
	require.NoError(t, err)
	require.Equal(t, []types.UID{uid}, uids)

	require.NoError(t, files.RemoveTempFiles(uid))
	require.NoFileExists(t, temp)
	require.FileExists(t, files.path(uid))
}
