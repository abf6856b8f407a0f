package nvidia

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/backend/nvidia/mps"
	"github.com/kerf-dra/kerf/internal/device"
)

var mpsService = &device.Service{
	Name:    "mps",
	Summary: "Run the MPS daemons that Kerf asks for on this node",
	Run:     func(ctx context.Context, pluginDir string) { mps.NewSupervisor(mps.DirIn(pluginDir)).Run(ctx) },

	Withdraw: withdrawMPSRequests,
	CleanUp:  func(pluginDir string) error { return mps.DirIn(pluginDir).RemoveHomes() },
}

// withdrawMPSRequests ends those of a card's daemons that none of the remaining partitions has. A request loses
// its UUIDs and otherwise stays, since it tells SyncLimits which compute mode is to be restored.
func withdrawMPSRequests(pluginDir string, card device.Address, remaining []device.Partition) error {
	dir := mps.DirIn(pluginDir)
	requests, err := dir.Read(card.ID)
	changed := false
	for id, request := range requests {
		needed := slices.ContainsFunc(remaining, func(p device.Partition) bool { return daemonID(p) == id })
		if !needed && len(request.UUIDs) > 0 {
			request.UUIDs = nil
			requests[id], changed = request, true
		}
	}
	if !changed {
		return err
	}
	return dir.Write(card.ID, requests)
}

// SyncLimits implements device.Limiter. It writes down which MPS daemons the card needs, and waits for the
// end of the others. Edits waits for a daemon's start, so that one which fails holds up only its own clients.
func (b *backend) SyncLimits(ctx context.Context, card device.Address, partitions []device.Partition) error {
	dir := mps.DirIn(b.host.PluginDir)
	before, readErr := dir.Read(card.ID)
	if readErr != nil {
		klog.ErrorS(readErr, "Writing the requests for MPS daemons anew", "card", card.Name)
	}
	wanted, err := b.mpsRequests(ctx, partitions, before)
	if err != nil {
		return err
	}
	// The file says that the compute mode must be restored, so it is written before that mode is set, and after it is restored.
	if needsExclusiveProcess(before) && !needsExclusiveProcess(wanted) {
		if err := b.setComputeMode(card, nvml.COMPUTEMODE_DEFAULT); err != nil {
			return err
		}
	}
	if readErr != nil || !reflect.DeepEqual(before, wanted) {
		if err := dir.Write(card.ID, wanted); err != nil {
			return fmt.Errorf("ask for the MPS daemons: %w", err)
		}
	}
	var errs error
	for id, request := range before {
		if now, kept := wanted[id]; !kept || len(now.UUIDs) < len(request.UUIDs) {
			errs = errors.Join(errs, dir.AwaitEnded(ctx, id))
		}
	}
	if needsExclusiveProcess(wanted) {
		errs = errors.Join(errs, b.setComputeMode(card, nvml.COMPUTEMODE_EXCLUSIVE_PROCESS))
	}
	return errs
}

// mpsRequests returns the requests for the daemons of a card's partitions, or nil. before are those that it has now.
func (b *backend) mpsRequests(ctx context.Context, partitions []device.Partition, before mps.Requests) (mps.Requests, error) {
	requests := mps.Requests{}
	for _, p := range partitions {
		g, err := b.gpu(p.Card)
		if err != nil {
			return nil, err
		}
		uses, err := g.usesMPS(p)
		if err != nil {
			return nil, err
		}
		id := daemonID(p)
		if _, named := requests[id].UUIDs[p.DeviceName]; named || !uses {
			continue
		}
		request, found := requests[id]
		if !found {
			if request, found = b.newMPSRequest(p, before[id]); !found {
				continue // Edits says why
			}
		}
		if request.UUIDs[p.DeviceName], err = b.uuidOf(ctx, g, p); err != nil {
			return nil, err
		}
		requests[id] = request
	}
	if len(requests) == 0 {
		return nil, nil
	}
	return requests, nil
}

// newMPSRequest returns a request for a partition's daemon, still without UUIDs, if the node can run that daemon.
// A daemon that has been asked for stays as it is, even if MPS has since been switched off: a change would restart it.
func (b *backend) newMPSRequest(p device.Partition, before mps.Request) (request mps.Request, possible bool) {
	request = mps.Request{Daemon: before.Daemon, UUIDs: map[string]string{}, ExclusiveProcess: p.Config.Limits() && p.Whole()}
	program, err := mpsControl(b.host)
	if before.Daemon.Program != "" && (err != nil || exists(before.Daemon.Program)) {
		return request, true
	}
	if err != nil {
		return request, false
	}
	request.Daemon = mps.Daemon{Program: program, LibraryDir: filepath.Dir(library(b.host)), Settings: mps.Settings{MultiUser: true}}
	for _, peer := range peersOf(p) {
		request.Daemon.Devices = append(request.Daemon.Devices, peer.DeviceName)
	}
	if p.Config.Limits() {
		// NVIDIA's driver has this order, and an index in the configuration counts in it.
		request.Daemon.OrderByUUID = true
		request.Daemon.Settings, err = mpsSettingsOf(p.Config)
	}
	return request, err == nil
}

// uuidOf returns a partition's UUID. It is cached for each GPU instance, since finding it can take seconds.
func (b *backend) uuidOf(ctx context.Context, g *gpu, p device.Partition) (string, error) {
	if p.Whole() {
		return g.uuid, nil
	}
	gi, err := g.findExisting(p.PartitionSpec)
	if err != nil {
		return "", err
	}
	key := instanceKey{gi.info.Id, gi.info.ProfileId, gi.info.Placement.Start}
	if uuid, cached := g.migUUIDs[key]; cached {
		return uuid, nil
	}
	identity, err := b.Identify(ctx, p)
	if err == nil {
		g.migUUIDs[key] = identity.UUID
	}
	return identity.UUID, err
}

// needsExclusiveProcess reports whether the GPU must take no process but an MPS server, as under NVIDIA's
// driver. A shared GPU never must, since it has shares without MPS, and can have several daemons.
func needsExclusiveProcess(requests mps.Requests) bool {
	for _, request := range requests {
		if request.ExclusiveProcess {
			return true
		}
	}
	return false
}

func (b *backend) setComputeMode(card device.Address, mode nvml.ComputeMode) error {
	g, err := b.gpu(card)
	if err != nil {
		return err
	}
	current, ret := g.GetComputeMode()
	if ret == nvml.SUCCESS && current != mode {
		ret = g.SetComputeMode(mode)
	}
	if ret != nvml.SUCCESS {
		return failure("set the compute mode", ret)
	}
	return nil
}
