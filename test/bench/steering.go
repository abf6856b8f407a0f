package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
)

// startSteering installs the chart's policy for pods, starts kerf-controller, and waits until both work.
func (f *fleet) startSteering(ctx context.Context, nodes int) error {
	if err := errors.Join(f.installKinds(ctx), f.installSteeringPolicy(ctx)); err != nil {
		return err
	}
	controller := exec.CommandContext(ctx, bin("kerf-controller"), "--kubeconfig", f.lab.Kubeconfig(),
		"--leader-elect=false", "--metrics-address=0", "--probe-address=0")
	if err := f.lab.StartCommand(controller); err != nil {
		return fmt.Errorf("start kerf-controller: %w; run `make build`", err)
	}
	f.controller = controller
	probe := (&workPod{name: "probe", bare: true}).object()
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		labelled, err := f.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelFullness})
		if err != nil {
			return false, err
		}
		pod, err := f.client.CoreV1().Pods(namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && pod.Spec.Affinity != nil && len(labelled.Items) == nodes, err
	})
	if err != nil {
		return fmt.Errorf("wait until nodes are labelled and pods are steered: %w", err)
	}
	return nil
}

// installKinds installs the controller's CRDs. Without them, the controller works for two minutes and then exits.
func (f *fleet) installKinds(ctx context.Context) error {
	files, err := filepath.Glob(filepath.Join(checkout, "deployments/helm/kerf/files/kerf.dev_*.yaml"))
	if err != nil {
		return err
	}
	return f.lab.RunCommand(f.lab.Kubectl(ctx, "create", "--filename", strings.Join(files, ",")))
}

func (f *fleet) installSteeringPolicy(ctx context.Context) error {
	chart, err := lab.ChartDir()
	if err != nil {
		return err
	}
	var manifest, messages bytes.Buffer
	render := f.lab.Helm(ctx, "template", lab.Release, chart, "--set", "image.repository=none",
		"--api-versions", "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy", "--show-only", "templates/controller/steering.yaml")
	render.Stdout, render.Stderr = &manifest, &messages
	apply := f.lab.Kubectl(ctx, "create", "--filename", "-")
	apply.Stdin, apply.Stderr = &manifest, &messages
	for _, cmd := range []*exec.Cmd{render, apply} {
		if err := f.lab.RunCommand(cmd); err != nil {
			return fmt.Errorf("install the steering policy: %w\n%s", err, &messages)
		}
	}
	return nil
}

// addService makes all pods replicas of one service, which the scheduler by default spreads as it does a Deployment's.
func (f *fleet) addService(ctx context.Context) error {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "work"},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: workLabels},
	}
	_, err := f.client.CoreV1().Services(namespace).Create(ctx, service, metav1.CreateOptions{})
	return err
}
