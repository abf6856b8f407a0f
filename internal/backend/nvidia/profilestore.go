package nvidia

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/util/durable"
)

// profileFile keeps a GPU's profiles across restarts and reboots, because NVML
// tells less of them while MIG is off. It holds for one version of the driver.
type profileFile struct {
	Driver   string         `json:"driver"`
	Profiles []modelProfile `json:"profiles"`
}

func (b *backend) profilePath(uuid string) string {
	return filepath.Join(b.host.PluginDir, "profiles", filepath.Base(uuid)+".json")
}

// storedProfiles reads a profile file. It returns none if the file is absent, damaged
// or of another driver version.
func (b *backend) storedProfiles(uuid string) (profiles []profile) {
	data, err := os.ReadFile(b.profilePath(uuid))
	var file profileFile
	if err != nil || json.Unmarshal(data, &file) != nil || file.Driver != b.driverVersion {
		return nil
	}
	for _, stored := range file.Profiles {
		if len(stored.Starts) == 0 {
			return nil
		}
		profiles = append(profiles, stored.profile())
	}
	return profiles
}

// storeProfiles writes the GPU's profile file. Only the calls of a Kerf that serves the
// GPU use it, since `kerf inspect` must write nothing. After a failure the process
// still has the profiles in memory, and tries again at the next check.
func (b *backend) storeProfiles(g *gpu) {
	if g.profilesStored || len(g.profiles) == 0 {
		return
	}
	path := b.profilePath(g.uuid)
	data, err := json.Marshal(profileFile{Driver: b.driverVersion, Profiles: modelProfiles(g.profiles)})
	stored, _ := os.ReadFile(path) // a file that cannot be read is written anew
	if err == nil && !bytes.Equal(stored, data) {
		err = durable.WriteFile(path, data, 0o644)
	}
	if err != nil {
		klog.V(2).InfoS("Cannot store the MIG profiles", "gpu", g.uuid, "err", err)
	}
	g.profilesStored = err == nil
}
