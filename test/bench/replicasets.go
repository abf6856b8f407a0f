package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
)

// stallTime only bounds a run that has gone wrong.
const stallTime = 3 * time.Minute

// replicaSets runs jobs as movable ReplicaSets of one pod, in a lab with real nodes and the controller.
type replicaSets struct {
	lab *lab.Lab
	dir string
	// live has the jobs by the names of their ReplicaSets.
	live map[string]job
	// submitted counts the ReplicaSets that there have been, and created counts the pods.
	submitted int
	created   atomic.Int64

	pods, claims, nodes, rules cache.SharedIndexInformer
	stopInformers              context.CancelFunc
}

// startReplicaSets starts a lab that has a node for each description of hardware.
func startReplicaSets(ctx context.Context, nodes []string) (s *replicaSets, err error) {
	s = &replicaSets{live: map[string]job{}}
	if s.dir, err = os.MkdirTemp("", "kerf-"); err != nil {
		return nil, err
	}
	options := lab.Options{Dir: filepath.Join(s.dir, "lab"), Hardware: nodes[0], MoreNodes: nodes[1:], Controller: true}
	if s.lab, err = lab.Up(ctx, options); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	factory := informers.NewSharedInformerFactoryWithOptions(s.lab.Client(), 0, informers.WithNamespace(namespace))
	s.pods, s.nodes = factory.Core().V1().Pods().Informer(), factory.Core().V1().Nodes().Informer()
	s.claims, s.rules = factory.Resource().V1().ResourceClaims().Informer(), factory.Resource().V1().DeviceTaintRules().Informer()
	ctx, s.stopInformers = context.WithCancel(ctx)
	if _, err := s.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { s.created.Add(1) }}); err != nil {
		return nil, errors.Join(err, s.close())
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return s, nil
}

func (s *replicaSets) close() error {
	s.stopInformers()
	return errors.Join(s.lab.Down(), os.RemoveAll(s.dir))
}

func (s *replicaSets) jobs() []job { return slices.Collect(maps.Values(s.live)) }

// replacements counts the evictions without relying on the controller's own account of them.
func (s *replicaSets) replacements() int { return int(s.created.Load()) - s.submitted }

func (s *replicaSets) submit(ctx context.Context, name string, j job) error {
	own := map[string]string{"app": name}
	container := corev1.Container{Name: "main", Image: lab.ProbeImage}
	container.Resources.Limits = corev1.ResourceList{corev1.ResourceName("nvidia.com/mig-" + j.profile): resource.MustParse("1")}
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: name}}
	set.Spec.Selector = &metav1.LabelSelector{MatchLabels: own}
	set.Spec.Template.Labels = labels.Merge(own, movable)
	set.Spec.Template.Spec.Containers = []corev1.Container{container}
	s.live[name] = j
	s.submitted++
	_, err := s.lab.Client().AppsV1().ReplicaSets(namespace).Create(ctx, set, metav1.CreateOptions{})
	return err
}

// awaitVerdict waits until a job's pod is bound, or is still refused once the patience has run out.
func (s *replicaSets) awaitVerdict(ctx context.Context, name string, patience time.Duration) (bound bool, err error) {
	deadline := time.Now().Add(patience)
	err = s.await(ctx, func() string {
		pod := s.podOf(name)
		bound = pod != nil && pod.Spec.NodeName != ""
		if bound || pod != nil && refused(pod) && time.Now().After(deadline) {
			return ""
		}
		return "the scheduler has not decided on the pod of " + name
	})
	return bound, err
}

// end deletes the chosen jobs, each once its pod has run, and lets the cluster settle.
func (s *replicaSets) end(ctx context.Context, chosen func(job) bool) error {
	var names []string
	for name, j := range s.live {
		if chosen(j) {
			names = append(names, name)
		}
	}
	err := s.await(ctx, func() string {
		for _, name := range names {
			if pod := s.podOf(name); pod == nil || pod.Status.Phase != corev1.PodRunning {
				return name + " has no running pod"
			}
		}
		return ""
	})
	if err != nil {
		return err
	}
	return s.withdraw(ctx, names...)
}

// withdraw deletes jobs, and lets the cluster settle.
func (s *replicaSets) withdraw(ctx context.Context, names ...string) error {
	for _, name := range names {
		delete(s.live, name)
		if err := s.lab.Client().AppsV1().ReplicaSets(namespace).Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return s.settle(ctx)
}

// settle waits until each live job has a bound pod, no other pod or allocation is left, and no plan holds any room.
func (s *replicaSets) settle(ctx context.Context) error {
	return s.await(ctx, func() string {
		pods := cached[*corev1.Pod](s.pods)
		for _, pod := range pods {
			if _, live := s.live[pod.Labels["app"]]; !live || pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
				return "pod " + pod.Name + " is waiting or ending"
			}
		}
		allocated := slices.DeleteFunc(cached[*resourceapi.ResourceClaim](s.claims), func(claim *resourceapi.ResourceClaim) bool {
			return claim.Status.Allocation == nil
		})
		if len(pods) != len(s.live) || len(allocated) != len(s.live) {
			return fmt.Sprintf("%d jobs have %d pods and %d allocated claims", len(s.live), len(pods), len(allocated))
		}
		if slices.ContainsFunc(cached[*corev1.Node](s.nodes), reserved) || len(s.rules.GetStore().ListKeys()) > 0 {
			return "a plan's taints remain"
		}
		return ""
	})
}

func reserved(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == v1alpha1.TaintReserved })
}

func (s *replicaSets) podOf(name string) *corev1.Pod {
	for _, pod := range cached[*corev1.Pod](s.pods) {
		if pod.Labels["app"] == name && pod.DeletionTimestamp == nil {
			return pod
		}
	}
	return nil
}

// await waits until obstacle returns "". If it gives up, its error shows the pods and the plans.
func (s *replicaSets) await(ctx context.Context, obstacle func() string) error {
	var last string
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, stallTime, true, func(context.Context) (bool, error) {
		last = obstacle()
		return last == "", nil
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	var state strings.Builder
	show := s.lab.Kubectl(ctx, "get", "pods,plans.kerf.dev", "--output=wide")
	show.Stdout, show.Stderr = &state, &state
	showErr := s.lab.RunCommand(show)
	return errors.Join(fmt.Errorf("after %s, %s:\n%s", stallTime, last, &state), showErr)
}

// cached returns an informer's objects.
func cached[T any](informer cache.SharedIndexInformer) (objects []T) {
	for _, object := range informer.GetStore().List() {
		objects = append(objects, object.(T))
	}
	return objects
}
