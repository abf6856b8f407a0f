package lab

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// ControllerName is the name of the controller's Deployment.
const ControllerName = Release + "-controller"

// awaitController waits until the controller is ready and its policies apply, if the lab has one.
func (l *Lab) awaitController(ctx context.Context) error {
	if !l.state.Controller {
		return nil
	}
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		deployment, err := l.client.AppsV1().Deployments(Namespace).Get(ctx, ControllerName, metav1.GetOptions{})
		return err == nil && deployment.Status.ReadyReplicas > 0, err
	})
	if err != nil {
		return fmt.Errorf("wait for %s: %w; see the kubelet's log in %s", ControllerName, err, l.LogDir())
	}
	if err := poll(ctx, l.conversionApplies); err != nil {
		return err
	}
	return l.awaitTopologyRules(ctx)
}
