package ascend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-dra/kerf/internal/device"
)

// Edits implements device.Backend.
func (b *backend) Edits(_ context.Context, p device.Partition) (device.Edits, error) {
	var edits device.Edits
	chips, err := b.chipsOf(p)
	if err != nil {
		return edits, err
	}
	for _, c := range chips {
		onHost := fmt.Sprintf("/dev/davinci%d", c.Physical)
		inContainer := onHost
		// The user-space driver only ever tries /dev/davinciN.
		if !p.Whole() {
			onHost, inContainer = fmt.Sprintf("/dev/vdavinci%d", p.ID), fmt.Sprintf("/dev/davinci%d", p.ID)
		}
		node, err := b.node(onHost, inContainer)
		if err != nil {
			return edits, err
		}
		edits.Device.DeviceNodes = append(edits.Device.DeviceNodes, node)
	}
	// HCCL reads the chips' addresses here. vNPUs cannot join distributed jobs.
	if p.Whole() {
		edits.Device.Mounts = b.mounts("/etc/hccn.conf", "/etc/hccl_rootinfo.json")
	}
	edits.Common, err = b.commonEdits()
	return edits, err
}

func (b *backend) commonEdits() (cdispec.ContainerEdits, error) {
	driver := installDir(b.host)
	edits := cdispec.ContainerEdits{
		// With no chip visible to it, Huawei's runtime neither adds one nor
		// acts on an image's ASCEND_VNPU_SPECS.
		Env: []string{"ASCEND_VISIBLE_DEVICES=void"},
		Mounts: b.mounts(
			driver+"/lib64", driver+"/include", driver+"/topo", driver+"/tools", driver+"/version.info",
			"/usr/local/dcmi", "/usr/local/bin/npu-smi", "/usr/local/sbin/npu-smi",
			"/etc/ascend_install.info", "/var/queue_schedule",
		),
	}
	const manager = "/dev/davinci_manager"
	// Which of the others exist depends on the product.
	for _, path := range []string{manager, "/dev/devmm_svm", "/dev/hisi_hdc", "/dev/dvpp_cmdlist"} {
		node, err := b.node(path, path)
		if errors.Is(err, fs.ErrNotExist) && path != manager {
			continue
		} else if err != nil {
			return edits, err
		}
		edits.DeviceNodes = append(edits.DeviceNodes, node)
	}
	return edits, nil
}

// node opens a device to every user of the container. On the host it belongs
// to HwHiAiUser, which shuts out other users and root without capabilities.
func (b *backend) node(onHost, inContainer string) (*cdispec.DeviceNode, error) {
	var stat unix.Stat_t
	err := unix.Stat(b.host.Driver(onHost), &stat)
	if err == nil && stat.Mode&unix.S_IFMT != unix.S_IFCHR {
		err = errors.New("not a character device")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; check that Kerf sees the host's /dev under --host-root", onHost, err)
	}
	node := device.Node(inContainer, int64(unix.Major(stat.Rdev)), int64(unix.Minor(stat.Rdev)))
	node.HostPath = filepath.Join(b.host.DriverRoot, onHost)
	return node, nil
}

// mounts binds those of the paths that the host has.
func (b *backend) mounts(paths ...string) (mounts []*cdispec.Mount) {
	for _, path := range paths {
		if b.host.Find(path) != "" {
			mounts = append(mounts, &cdispec.Mount{
				HostPath:      filepath.Join(b.host.DriverRoot, path),
				ContainerPath: path,
				Options:       []string{"ro", "nosuid", "nodev", "rbind", "rprivate"},
			})
		}
	}
	return mounts
}
