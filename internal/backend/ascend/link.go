package ascend

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kerf-dra/kerf/internal/backend/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/device"
)

const (
	// linkTimeout is how long Huawei's device plugin lets a RoCE link be down.
	linkTimeout = 20 * time.Second
	// hccnConf has the addresses that hccn_tool gave to the RoCE ports.
	hccnConf = "/etc/hccn.conf"
)

// link is the history of one chip's RoCE link. The history is kept as two empty
// files, because each check may run in another process.
type link struct {
	chip string
	// seenUp exists once the link has been up. down exists while the link is
	// down, and is as old as the outage.
	seenUp, down string
}

// linkOf returns the link of a chip whose port has an address.
func linkOf(host device.Host, c dcmi.Chip) (l link, configured bool) {
	base := filepath.Join(host.PluginDir, "links", chipName(c))
	l = link{chip: chipName(c), seenUp: base + ".seen-up", down: base + ".down"}
	conf, _ := os.ReadFile(host.Find(hccnConf)) // without the file, no port is configured
	ipv4 := fmt.Sprintf("address_%d=", c.Physical)
	for line := range strings.Lines(string(conf)) {
		if strings.HasPrefix(line, ipv4) || strings.HasPrefix(line, "IPv6"+ipv4) {
			return l, true
		}
	}
	return l, false
}

// record stores whether the link is down now. A link that has never been up has
// no cable, and is not expected to work.
func (l link) record(down bool) error {
	if !down {
		return errors.Join(os.RemoveAll(l.down), touch(l.seenUp))
	}
	if _, err := os.Stat(l.seenUp); err != nil {
		return nil
	}
	return touch(l.down)
}

// fault returns the fault of a link that has been down for too long.
func (l link) fault() (device.Fault, bool) {
	info, err := os.Stat(l.down)
	if err != nil || time.Since(info.ModTime()) < linkTimeout {
		return device.Fault{}, false
	}
	return device.Fault{
		Chip: l.chip,
		Code: "roce",
		Message: fmt.Sprintf("the chip's RoCE link is down (fault code %s); check its cable and switch port, "+
			"or remove its address from %s if the port is no longer used", linkDown, hccnConf),
	}, true
}

// touch makes an empty file, and leaves one that exists as it is. It does not
// make the plugin directory: without that, no Kerf is serving the node.
func touch(path string) error {
	err := os.Mkdir(filepath.Dir(path), 0o750)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}
