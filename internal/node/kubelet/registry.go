package kubelet

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/kerf-dra/kerf/internal/util/durable"
)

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
		info, err := askInfo(ctx, socket)
		if err != nil {
			// A socket that is named after the driver may belong to a rival that is busy.
			if strings.HasPrefix(name, driver) && !isKerfs(socket) && listening(socket) {
				return fmt.Errorf("another program may serve %s on this node: %s does not answer (%w); "+
					"remove that program, and Kerf will start", driver, socket, err)
			}
			continue
		}
		if info.GetType() == registration.DRAPlugin && info.GetName() == driver && !isKerfs(info.GetEndpoint()) {
			return fmt.Errorf("another program already serves %s on this node, at %s; remove it from the node, and Kerf will start", driver, socket)
		}
	}
	return nil
}

func askInfo(ctx context.Context, socket string) (*registration.PluginInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := Dial(socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return registration.NewRegistrationClient(conn).GetInfo(ctx, &registration.InfoRequest{})
}
