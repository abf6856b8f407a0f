package kubelet

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/kerf-dra/kerf/internal/durable"
)

// InstancePrefix begins the id in the names of each Kerf's sockets, by which
// one Kerf tells another from a rival.
const InstancePrefix = "kerf-"

// RegistryDir returns where plugins register with the kubelet.
func RegistryDir(dir string) string { return filepath.Join(dir, "plugins_registry") }

// CheckNoRival fails if a program other than Kerf serves the DRA driver name.
func CheckNoRival(ctx context.Context, dir, driver string) error {
	names, err := durable.Names(RegistryDir(dir))
	if err != nil {
		return err
	}
	for _, name := range names {
		socket := filepath.Join(RegistryDir(dir), name)
		info := askInfo(ctx, socket)
		if info.GetType() == registration.DRAPlugin && info.GetName() == driver && !strings.Contains(filepath.Base(info.GetEndpoint()), InstancePrefix) {
			return fmt.Errorf("another program already serves %s on this node, at %s; remove it from the node, and Kerf will start", driver, socket)
		}
	}
	return nil
}

// askInfo returns nil where nothing answers.
func askInfo(ctx context.Context, socket string) *registration.PluginInfo {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := Dial(socket)
	if err != nil {
		return nil
	}
	defer conn.Close()
	info, _ := registration.NewRegistrationClient(conn).GetInfo(ctx, &registration.InfoRequest{})
	return info
}
