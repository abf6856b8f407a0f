package ascend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-dra/kerf/internal/device"
)

// runtimeConfigDir exists on a host that has Ascend Docker Runtime.
const runtimeConfigDir = "/etc/ascend-docker-runtime.d"

// The nodes in /dev that all containers share. Which of them exist depends on the product.
var (
	sharedNodes       = []string{"devmm_svm", "hisi_hdc", "dvpp_cmdlist"}
	sharedNodesOf310B = []string{
		"dvpp_cmdlist", "svm0", "ts_aisle", "log_drv", "sys", "upgrade",
		"vdec", "venc", "vpc", "pngd", "acodec", "ai", "ao", "vo", "hdmi",
	}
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
		edits.Device.Mounts = b.mounts(hccnConf, "/etc/hccl_rootinfo.json")
	}
	// With no chip visible to it, Huawei's runtime neither adds one nor acts on an
	// image's ASCEND_VNPU_SPECS. But the variable also hides a container's chips
	// from Huawei's exporter, so whole chips get it only where the runtime is.
	if !p.Whole() || b.host.Find(runtimeConfigDir) != "" {
		edits.Device.Env = []string{"ASCEND_VISIBLE_DEVICES=void"}
	}
	model, _, err := chips[0].Model()
	if err != nil {
		return edits, failure("read the model of "+chipName(chips[0]), err)
	}
	if err := b.storeCardChip(p.Card, chips[0]); err != nil {
		klog.ErrorS(err, "Cannot note which card a chip is on", "chip", chipName(chips[0]))
	}
	edits.Common, err = b.commonEdits(model)
	return edits, err
}

func (b *backend) commonEdits(model string) (cdispec.ContainerEdits, error) {
	// The worker may have loaded the library before an upgrade took its files away.
	if library(b.host) == "" {
		return cdispec.ContainerEdits{}, missingLibrary(b.host)
	}
	driver := installDir(b.host)
	edits := cdispec.ContainerEdits{
		Mounts: b.mounts(
			driver+"/lib64", driver+"/include", driver+"/topo", driver+"/tools", driver+"/version.info",
			"/usr/local/dcmi", "/usr/local/bin/npu-smi", "/usr/local/sbin/npu-smi",
			"/etc/ascend_install.info", "/var/queue_schedule",
		),
	}
	const manager = "/dev/davinci_manager"
	managerOnHost, optionalNodes := manager, sharedNodes
	if strings.HasPrefix(model, "310B") {
		optionalNodes = sharedNodesOf310B
		if b.host.Find(manager+"_docker") != "" {
			managerOnHost = manager + "_docker"
		}
	}
	node, err := b.node(managerOnHost, manager)
	if err != nil {
		return edits, err
	}
	edits.DeviceNodes = append(edits.DeviceNodes, node)
	for _, name := range optionalNodes {
		node, err := b.node("/dev/"+name, "/dev/"+name)
		if errors.Is(err, fs.ErrNotExist) {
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
	err := unix.Stat(b.host.DriverPath(onHost), &stat)
	if err == nil && stat.Mode&unix.S_IFMT != unix.S_IFCHR {
		err = errors.New("not a character device")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; check that Kerf sees the host's /dev under --host-root", onHost, err)
	}
	node := device.CharDevice(inContainer, int64(unix.Major(stat.Rdev)), int64(unix.Minor(stat.Rdev)))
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
