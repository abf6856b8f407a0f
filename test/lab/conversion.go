package lab

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// conversionName is the name of the policy that turns other projects' pods into pods with claims.
const conversionName = ControllerName + "-conversion"

// conversionApplies fails until the API server has loaded that policy, if the chart has it.
func (l *Lab) conversionApplies(ctx context.Context) error {
	_, err := l.client.AdmissionregistrationV1().MutatingAdmissionPolicies().Get(ctx, conversionName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	// The scheduler's name is what the policy changes under any settings.
	trial := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "trial-"},
		Spec:       corev1.PodSpec{SchedulerName: "hami-scheduler", Containers: []corev1.Container{{Name: "probe", Image: ProbeImage}}},
	}
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	admitted, err := l.client.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, trial, dryRun)
	if err == nil && admitted.Spec.SchedulerName != corev1.DefaultSchedulerName {
		return errors.New("the API server does not apply the policy " + conversionName)
	}
	return err
}
