package doctor

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kerf-dra/kerf/internal/node/publish"
)

// Before oldestKubernetes, the scheduler mixes up the counters of pools with the same name.
var oldestKubernetes = version.MustParseGeneric("1.36.4")

// checkCluster checks the API server and its objects. It returns the node's
// container runtime, if the cluster can say.
func (d *diagnosis) checkCluster(ctx context.Context) (runtime string) {
	if d.ClientErr != nil {
		d.report(Warn, "cluster", "not checked: %v", d.ClientErr)
		return ""
	}
	node, err := d.Client.CoreV1().Nodes().Get(ctx, d.NodeName, metav1.GetOptions{})
	if err != nil {
		d.report(Fail, "cluster", "%v; check --node-name and --kubeconfig", err)
		return ""
	}
	d.checkVersion()
	if len(d.present) > 0 {
		d.reportErr("cluster features", d.probeFeatures(ctx, d.present[0].Driver), "the API server keeps counters and taints")
		d.checkClasses(ctx)
		d.checkTaints(ctx)
	}
	return node.Status.NodeInfo.ContainerRuntimeVersion
}

func (d *diagnosis) checkVersion() {
	const check = "Kubernetes version"
	info, err := d.Client.Discovery().ServerVersion()
	if err != nil {
		d.report(Fail, check, "%v; check --kubeconfig", err)
		return
	}
	if parsed, err := version.ParseGeneric(info.GitVersion); err != nil || parsed.LessThan(oldestKubernetes) {
		d.report(Fail, check, "it is %s; upgrade to %s or later", info.GitVersion, oldestKubernetes)
		return
	}
	d.report(OK, check, "%s", info.GitVersion)
}

// probeFeatures stores a ResourceSlice as a dry run, and fails if the API server drops its counters or taints.
func (d *diagnosis) probeFeatures(ctx context.Context, driver string) error {
	slice := publish.Probe(driver, d.NodeName)
	stored, err := d.Client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return fmt.Errorf("a dry run of publishing failed: %w; check Kerf's RBAC", err)
	}
	if len(stored.Spec.Devices[0].ConsumesCounters) == 0 {
		err = errors.New("the API server drops counters, so only whole chips are served; " +
			"enable DRAPartitionableDevices on it and the scheduler")
	}
	if len(stored.Spec.Devices[0].Taints) == 0 {
		err = errors.Join(err, errors.New("the API server drops taints, so Kerf withholds a device by leaving it out of the slices "+
			"while no claim has it, and cordons and NoExecute do nothing; enable DRADeviceTaints on it and the scheduler"))
	}
	return err
}
