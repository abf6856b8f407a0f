package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/kerf-dra/kerf/test/lab"
)

const (
	// churnPods is how many pods run at once.
	churnPods = 9
	// betweenKills is how long the controller is left alone, and longOutage is how long every other kill keeps it down.
	betweenKills, longOutage = 35 * time.Second, 30 * time.Second
)

var churnProfiles = []string{"1g.10gb", "2g.20gb"}

// churn runs pods one after another in several lanes, and meanwhile kills the controller.
type churn struct {
	lab             *lab.Lab
	length, longest time.Duration
	seed            uint64
	kills           int

	mu sync.Mutex
	// since has the claims that are allocated, and allocated is the time of those that no longer are.
	since       map[types.UID]time.Time
	allocated   time.Duration
	lastRelease time.Time
}

// run returns when the last claim has been deallocated.
func (c *churn) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := c.watchClaims(ctx); err != nil {
		return err
	}
	end := time.Now().Add(c.length)
	lanes, laneCtx := errgroup.WithContext(ctx)
	for lane := range churnPods {
		lanes.Go(func() error { return c.runLane(laneCtx, lane, end) })
	}
	lanes.Go(func() error {
		for time.Until(end) > betweenKills {
			if err := sleep(laneCtx, betweenKills); err != nil {
				return err
			}
			if err := c.kill(laneCtx); err != nil {
				return err
			}
		}
		return nil
	})
	if err := lanes.Wait(); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, time.Second/10, stallTime, true, func(context.Context) (bool, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.since) == 0, nil
	})
}

func (c *churn) watchClaims(ctx context.Context) error {
	c.since = map[types.UID]time.Time{}
	note := func(object any, deleted bool) {
		claim, isClaim := object.(*resourceapi.ResourceClaim)
		if !isClaim {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		since, was := c.since[claim.UID]
		if is := claim.Status.Allocation != nil && !deleted; is && !was {
			c.since[claim.UID] = time.Now()
		} else if was && !is {
			c.allocated, c.lastRelease = c.allocated+time.Since(since), time.Now()
			delete(c.since, claim.UID)
		}
	}
	factory := informers.NewSharedInformerFactory(c.lab.Client(), 0)
	_, err := factory.Resource().V1().ResourceClaims().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { note(object, false) },
		UpdateFunc: func(_, object any) { note(object, false) },
		DeleteFunc: func(object any) { note(object, true) },
	})
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return err
}

// runLane gives its pods lives that are spread evenly on a logarithmic scale.
func (c *churn) runLane(ctx context.Context, lane int, end time.Time) error {
	random := rand.New(rand.NewPCG(c.seed, uint64(lane)))
	for i := 0; time.Now().Before(end); i++ {
		life := time.Duration(math.Pow(c.longest.Seconds(), random.Float64()) * float64(time.Second))
		name, profile := fmt.Sprintf("pod-%d-%d", lane, i), churnProfiles[lane%len(churnProfiles)]
		if err := c.runPod(ctx, name, profile, min(life, time.Until(end))); err != nil {
			return fmt.Errorf("run %s: %w", name, err)
		}
	}
	return nil
}

// runPod deletes the pod when it has run for its life. The shortest pods exit at once by themselves, and stay as a Job's do.
func (c *churn) runPod(ctx context.Context, name, profile string, life time.Duration) error {
	container := corev1.Container{Name: "main", Image: lab.ProbeImage}
	container.Resources.Limits = corev1.ResourceList{corev1.ResourceName("nvidia.com/mig-" + profile): resource.MustParse("1")}
	exits := life < 2*time.Second
	if exits {
		container.Args = []string{"-once"}
	}
	pods := c.lab.Client().CoreV1().Pods(namespace)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pod.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{container}}
	if _, err := pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	await := func(phase corev1.PodPhase) error {
		return wait.PollUntilContextTimeout(ctx, time.Second/2, stallTime, true, func(ctx context.Context) (bool, error) {
			pod, err := pods.Get(ctx, name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return true, nil
			}
			return err == nil && pod.Status.Phase == phase, err
		})
	}
	if !exits {
		if err := await(corev1.PodRunning); err != nil {
			return err
		}
		if err := sleep(ctx, life); err != nil {
			return err
		}
		if err := pods.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return await(corev1.PodSucceeded)
}

// kill sends SIGKILL. The kubelet restarts the controller at once, so for a long outage its Deployment is scaled down too.
func (c *churn) kill(ctx context.Context) error {
	var pid []byte
	err := wait.PollUntilContextTimeout(ctx, time.Second, stallTime, true, func(ctx context.Context) (bool, error) {
		selector := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=kerf-controller", FieldSelector: "status.phase=Running"}
		pods, err := c.lab.Client().CoreV1().Pods(lab.Namespace).List(ctx, selector)
		if err != nil || len(pods.Items) != 1 {
			return false, err
		}
		id := path.Base(pods.Items[0].Status.ContainerStatuses[0].ContainerID)
		pid, err = os.ReadFile(c.lab.Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + id + "/init.pid"))
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("find the controller: %w", err)
	}
	// The id means that process only inside the lab.
	if err := c.lab.RunCommand(exec.CommandContext(ctx, "sh", "-c", "kill -9 "+string(pid))); err != nil {
		return fmt.Errorf("kill the controller: %w", err)
	}
	if c.kills++; c.kills%2 == 1 {
		return nil
	}
	if err := c.scaleController(ctx, 0); err != nil {
		return err
	}
	if err := sleep(ctx, longOutage); err != nil {
		return err
	}
	return c.scaleController(ctx, 1)
}

func (c *churn) scaleController(ctx context.Context, replicas int) error {
	patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
	deployments := c.lab.Client().AppsV1().Deployments(lab.Namespace)
	_, err := deployments.Patch(ctx, lab.ControllerName, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err()
}
