package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	kerfslices "github.com/kerf-dra/kerf/internal/slices"
)

// Before this, the scheduler mixes up the counters of pools with the same name.
var oldestKubernetes = version.MustParseGeneric("1.36.4")

// cluster returns the node's container runtime, if the cluster can say.
func (e *examination) cluster(ctx context.Context, drivers []string) (runtime string) {
	if e.ClientErr != nil {
		e.note(Warn, "cluster", "not checked: %v", e.ClientErr)
		return ""
	}
	node, err := e.Client.CoreV1().Nodes().Get(ctx, e.NodeName, metav1.GetOptions{})
	if err != nil {
		e.note(Fail, "cluster", "%v; check --node-name and --kubeconfig", err)
		return ""
	}
	info, err := e.Client.Discovery().ServerVersion()
	if err != nil {
		e.note(Fail, "Kubernetes version", "%v; check --kubeconfig", err)
	} else if v, err := version.ParseGeneric(info.GitVersion); err != nil || v.LessThan(oldestKubernetes) {
		e.note(Fail, "Kubernetes version", "it is %s; upgrade to %s or later", info.GitVersion, oldestKubernetes)
	} else {
		e.note(OK, "Kubernetes version", "%s", info.GitVersion)
	}
	if len(drivers) > 0 {
		e.require("cluster features", e.features(ctx, drivers[0]), "the API server keeps counters and taints")
		e.classes(ctx, drivers)
		e.taints(ctx, drivers)
	}
	return node.Status.NodeInfo.ContainerRuntimeVersion
}

func (e *examination) features(ctx context.Context, driver string) error {
	slice := kerfslices.Probe(driver, e.NodeName)
	stored, err := e.Client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return fmt.Errorf("a dry run of publishing failed: %w; check Kerf's RBAC", err)
	}
	if len(stored.Spec.Devices[0].ConsumesCounters) == 0 {
		err = errors.New("the API server drops counters, so only whole chips are served; enable DRAPartitionableDevices on it and the scheduler")
	}
	if len(stored.Spec.Devices[0].Taints) == 0 {
		err = errors.Join(err, errors.New("the API server drops taints, so broken chips stay in service; enable DRADeviceTaints on it and the scheduler"))
	}
	return err
}

func (e *examination) classes(ctx context.Context, drivers []string) {
	list, err := e.Client.ResourceV1().DeviceClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		e.note(Warn, "DeviceClasses", "not checked: %v; allow listing them", err)
		return
	}
	for _, driver := range drivers {
		if slices.ContainsFunc(list.Items, func(class resourceapi.DeviceClass) bool {
			return slices.ContainsFunc(class.Spec.Selectors, func(s resourceapi.DeviceSelector) bool {
				return s.CEL != nil && strings.Contains(s.CEL.Expression, driver)
			})
		}) {
			e.note(OK, "DeviceClasses", "claims can ask for %s", driver)
		} else {
			e.note(Warn, "DeviceClasses", "none selects %s; install the chart with its classes on", driver)
		}
	}
}

// taints repeats what a running Kerf has found, such as an XID, which a
// process that starts now cannot see.
func (e *examination) taints(ctx context.Context, drivers []string) {
	selector := fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorNodeName, e.NodeName)
	list, err := e.Client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		e.note(Warn, "taints", "not checked: %v; allow listing ResourceSlices", err)
		return
	}
	counts := map[string]int{}
	for _, slice := range list.Items {
		for _, d := range slice.Spec.Devices {
			for _, taint := range d.Taints {
				if slices.Contains(drivers, slice.Spec.Driver) {
					counts[taint.Key+"="+taint.Value]++
				}
			}
		}
	}
	for _, taint := range slices.Sorted(maps.Keys(counts)) {
		verdict := Warn
		if strings.HasPrefix(taint, v1alpha1.TaintUnhealthy) {
			verdict = Fail
		}
		e.note(verdict, "taints", "%d devices have %s; `kubectl describe node %s` shows the cause and the remedy", counts[taint], taint, e.NodeName)
	}
	if len(counts) == 0 {
		e.note(OK, "taints", "no published device has one")
	}
}
