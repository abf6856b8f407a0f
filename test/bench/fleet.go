package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/test/lab"
)

const (
	namespace        = metav1.NamespaceDefault
	defaultScheduler = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration"
	// coresPerUnit and gibPerUnit are what a node has for each compute unit.
	coresPerUnit, gibPerUnit = 4, 32
)

// workLabels are the labels of every pod.
var workLabels = map[string]string{"app": "work"}

// fleet is a real API server and scheduler with many nodes that exist only as
// objects. The benchmark plays their kubelets and the claim controller.
type fleet struct {
	hardware
	lab    *lab.Lab
	client kubernetes.Interface
	dir    string
	pods   watch.Interface
	serial int
	// controller is nil unless startSteering has started it.
	controller *exec.Cmd
}

func newFleet(ctx context.Context, h hardware, schedulerConfig string) (f *fleet, err error) {
	f = &fleet{hardware: h}
	if f.dir, err = os.MkdirTemp("", "kerf-"); err != nil {
		return nil, err
	}
	options := lab.Options{Dir: filepath.Join(f.dir, "lab"), ControlPlaneOnly: true, SchedulerConfig: schedulerConfig}
	if f.lab, err = lab.Up(ctx, options); err != nil {
		return nil, errors.Join(err, os.RemoveAll(f.dir))
	}
	config := f.lab.RESTConfig()
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	f.client = kubernetes.NewForConfigOrDie(config)
	class := &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: h.driver}, Spec: resourceapi.DeviceClassSpec{
		Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", h.driver)}}},
	}}
	_, classErr := f.client.ResourceV1().DeviceClasses().Create(ctx, class, metav1.CreateOptions{})
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	_, accountErr := f.client.CoreV1().ServiceAccounts(namespace).Create(ctx, account, metav1.CreateOptions{})
	if err := errors.Join(classErr, accountErr); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func (f *fleet) close() error {
	if f.pods != nil {
		f.pods.Stop()
	}
	if f.controller != nil {
		_ = f.controller.Process.Kill() // fails only if the process has ended
		_ = f.controller.Wait()         // reports the kill
	}
	return errors.Join(f.lab.Down(), os.RemoveAll(f.dir))
}

// inParallel calls do for 0 to count-1, a few at a time.
func inParallel(count int, do func(int) error) error {
	var group errgroup.Group
	group.SetLimit(4)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func share(units int) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(units)*coresPerUnit, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(units)*gibPerUnit<<30, resource.BinarySI),
	}
}

// addNode stores a node with n's slices, and a claim for what it holds. It
// returns the size of the slices as stored.
func (f *fleet) addNode(ctx context.Context, name string, n *node) (bytes int, err error) {
	room := share(typicalMix.units)
	room[corev1.ResourcePods] = resource.MustParse("110")
	object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Capacity: room, Allocatable: room}}
	object.Labels = map[string]string{corev1.LabelHostname: name}
	if object, err = f.client.CoreV1().Nodes().Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return 0, err
	}
	object.Spec.Taints = nil // no controller is there to lift not-ready
	if _, err := f.client.CoreV1().Nodes().Update(ctx, object, metav1.UpdateOptions{}); err != nil {
		return 0, err
	}
	for _, slice := range publish.Objects(f.driver, name, n.pool()) {
		stored, err := f.client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{})
		if err != nil {
			return 0, err
		}
		bytes += stored.Size()
	}
	for held := range slices.Chunk(n.held.UnsortedList(), resourceapi.AllocationResultsMaxSize) {
		claims := f.client.ResourceV1().ResourceClaims(namespace)
		claim, err := claims.Create(ctx, &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{GenerateName: "held-"},
			Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{f.request("r", whole, 1)}}},
		}, metav1.CreateOptions{})
		if err != nil {
			return 0, err
		}
		claim.Status.Allocation = &resourceapi.AllocationResult{}
		for _, device := range held {
			claim.Status.Allocation.Devices.Results = append(claim.Status.Allocation.Devices.Results,
				resourceapi.DeviceRequestAllocationResult{Request: "r", Driver: f.driver, Pool: name, Device: device})
		}
		if _, err := claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{}); err != nil {
			return 0, err
		}
	}
	return bytes, nil
}

func (f *fleet) startScheduler(ctx context.Context) (err error) {
	if f.pods, err = f.client.CoreV1().Pods(namespace).Watch(ctx, metav1.ListOptions{}); err != nil {
		return err
	}
	return f.lab.Start(ctx, lab.Scheduler)
}

// workPod is a pod with a claim of the same name.
type workPod struct {
	job
	// bare pods ask for no CPU or memory.
	bare bool
	// gated pods have the quota's scheduling gate.
	gated bool
	// namespace is "" for the default one.
	namespace string
	// name is given by schedule, and so is node if the pod fits.
	name, node string
}

// schedule submits pods, and times how long it is until the scheduler has bound
// or refused each.
func (f *fleet) schedule(ctx context.Context, pods []*workPod) (time.Duration, error) {
	waiting := map[string]*workPod{}
	for _, p := range pods {
		f.serial++
		p.name = fmt.Sprint("pod-", f.serial)
		waiting[p.name] = p
	}
	err := inParallel(len(pods), func(i int) error {
		requests := []resourceapi.DeviceRequest{f.request("r", pods[i].profile, int64(pods[i].count))}
		_, err := f.client.ResourceV1().ResourceClaims(namespace).Create(ctx, &resourceapi.ResourceClaim{
			ObjectMeta: metav1.ObjectMeta{Name: pods[i].name},
			Spec:       resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: requests}}}, metav1.CreateOptions{})
		return err
	})
	began := time.Now()
	for _, p := range pods {
		if err == nil {
			_, err = f.client.CoreV1().Pods(namespace).Create(ctx, p.object(), metav1.CreateOptions{})
		}
	}
	for err == nil && len(waiting) > 0 {
		select {
		case event, open := <-f.pods.ResultChan():
			if !open {
				return 0, errors.New("the watch of pods has ended")
			}
			if pod, ok := event.Object.(*corev1.Pod); ok && waiting[pod.Name] != nil && (pod.Spec.NodeName != "" || refused(pod)) {
				waiting[pod.Name].node = pod.Spec.NodeName
				delete(waiting, pod.Name)
			}
		case <-time.After(5 * time.Minute):
			err = fmt.Errorf("the scheduler has stalled; its log ends:\n%s", f.lab.LogTail(lab.Scheduler, 10))
		}
	}
	return time.Since(began), err
}

func refused(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}

func (p *workPod) object() *corev1.Pod {
	container := corev1.Container{Name: "main", Image: "none"}
	container.Resources.Claims = []corev1.ResourceClaim{{Name: "r"}}
	if !p.bare {
		container.Resources.Requests = share(p.units)
	}
	meta := metav1.ObjectMeta{Namespace: cmp.Or(p.namespace, namespace), Name: p.name, Labels: workLabels}
	return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		Containers: []corev1.Container{container}, ResourceClaims: []corev1.PodResourceClaim{{Name: "r", ResourceClaimName: &p.name}},
	}}
}

func (f *fleet) remove(ctx context.Context, pods []*workPod) error {
	return inParallel(len(pods), func(i int) error {
		home := cmp.Or(pods[i].namespace, namespace)
		claims := f.client.ResourceV1().ResourceClaims(home)
		if err := f.client.CoreV1().Pods(home).Delete(ctx, pods[i].name, *metav1.NewDeleteOptions(0)); err != nil {
			return err
		}
		_, err := claims.Patch(ctx, pods[i].name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		return errors.Join(err, claims.Delete(ctx, pods[i].name, metav1.DeleteOptions{}))
	})
}
