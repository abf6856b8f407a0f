// Package harness calls any DRA driver over gRPC as the kubelet would, and stores
// allocated claims in a lab's API server as the scheduler would.
package harness

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	dra "k8s.io/kubelet/pkg/apis/dra/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/kerf-dra/kerf/test/lab"
)

const (
	// callTimeout is the kubelet's.
	callTimeout  = 45 * time.Second
	startTimeout = 2 * time.Minute
	pollInterval = 2 * time.Millisecond
)

// Plugin is a connection to a running driver.
type Plugin struct {
	conn   *grpc.ClientConn
	client dra.DRAPluginClient
}

// Connect waits until a driver that was started as cmd answers in the
// kubelet's registry directory.
func Connect(ctx context.Context, cmd *exec.Cmd, registry, driver string) (*Plugin, error) {
	var endpoint string
	err := wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(ctx context.Context) (bool, error) {
		sockets, err := filepath.Glob(filepath.Join(registry, "*.sock"))
		for _, socket := range sockets {
			if info, err := getPluginInfo(ctx, socket); err == nil && info.GetName() == driver {
				endpoint = info.GetEndpoint()
			}
		}
		return endpoint != "", err
	})
	if err != nil {
		return nil, fmt.Errorf("%s has not registered %s in %s: %w", cmd.Path, driver, registry, err)
	}
	return connect(endpoint)
}

// ConnectInLab connects to the driver that runs in a lab's pod.
func ConnectInLab(l *lab.Lab, driver string) (*Plugin, error) {
	pattern := l.Path(filepath.Join(lab.KubeletDir, "plugins", driver, "dra*.sock"))
	sockets, err := filepath.Glob(pattern)
	if err != nil {
		return nil, err
	}
	if len(sockets) != 1 {
		return nil, fmt.Errorf("%s matches %d sockets, and should match one", pattern, len(sockets))
	}
	return connect(sockets[0])
}

func connect(endpoint string) (*Plugin, error) {
	conn, err := dial(endpoint)
	if err != nil {
		return nil, err
	}
	return &Plugin{conn: conn, client: dra.NewDRAPluginClient(conn)}, nil
}

func dial(socket string) (*grpc.ClientConn, error) {
	return grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

func getPluginInfo(ctx context.Context, socket string) (*registration.PluginInfo, error) {
	conn, err := dial(socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return registration.NewRegistrationClient(conn).GetInfo(ctx, &registration.InfoRequest{})
}

// Close ends the connection, and not the driver.
func (p *Plugin) Close() error { return p.conn.Close() }

func claimReferences(claim *resourceapi.ResourceClaim) []*dra.Claim {
	return []*dra.Claim{{Namespace: claim.Namespace, Name: claim.Name, Uid: string(claim.UID)}}
}

// Prepare prepares a claim and returns its CDI ids.
func (p *Plugin) Prepare(ctx context.Context, claim *resourceapi.ResourceClaim) (ids []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := p.client.NodePrepareResources(ctx, &dra.NodePrepareResourcesRequest{Claims: claimReferences(claim)})
	if err != nil {
		return nil, err
	}
	result := response.GetClaims()[string(claim.UID)]
	for _, device := range result.GetDevices() {
		ids = append(ids, device.GetCdiDeviceIds()...)
	}
	return ids, resultError(result != nil, result.GetError())
}

// Unprepare releases a claim.
func (p *Plugin) Unprepare(ctx context.Context, claim *resourceapi.ResourceClaim) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := p.client.NodeUnprepareResources(ctx, &dra.NodeUnprepareResourcesRequest{Claims: claimReferences(claim)})
	if err != nil {
		return err
	}
	result := response.GetClaims()[string(claim.UID)]
	return resultError(result != nil, result.GetError())
}

func resultError(answered bool, message string) error {
	switch {
	case !answered:
		return errors.New("the driver's answer leaves out the claim")
	case message != "":
		return errors.New(message)
	}
	return nil
}
