package nvidia

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/internal/device"
)

// checkpoint is what Kerf reads of the state of NVIDIA's DRA driver.
type checkpoint struct {
	V2 struct {
		PreparedClaims map[types.UID]struct {
			Namespace, Name string
			Status          resourceapi.ResourceClaimStatus
			PreparedDevices []struct {
				Devices []struct {
					MIG *struct {
						Concrete struct{ MIGUUID, ParentUUID string }
						Device   struct{ DeviceName string }
					}
				}
			}
		}
	}
}

// readCheckpoint looks a device up in the checkpoint that NVIDIA's driver has left.
func readCheckpoint(host device.Host, uid types.UID, name string) (found device.CheckpointEntry, err error) {
	path := filepath.Join(host.PluginDir, "checkpoint.json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return found, nil
	} else if err != nil {
		return found, err
	}
	var state checkpoint
	if err := json.Unmarshal(data, &state); err != nil {
		return found, fmt.Errorf("%s: %w", path, err)
	}
	claim, known := state.V2.PreparedClaims[uid]
	if !known || claim.Status.Allocation == nil {
		return found, nil
	}
	found.Claim = types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}
	onlyAdmin := true
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Device == name {
			found.Found = true
			onlyAdmin = onlyAdmin && ptr.Deref(result.AdminAccess, false)
		}
	}
	found.Admin = found.Found && onlyAdmin
	for _, group := range claim.PreparedDevices {
		for _, d := range group.Devices {
			// For a partition that it has created itself, NVIDIA's driver records the parent's
			// UUID in place of the partition's. Nothing else tells such a partition from a static one.
			if d.MIG != nil && d.MIG.Device.DeviceName == name {
				found.CreatedForClaim = d.MIG.Concrete.MIGUUID != "" && d.MIG.Concrete.MIGUUID == d.MIG.Concrete.ParentUUID
			}
		}
	}
	return found, nil
}
