package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/driver"
)

// maxPatience leaves time within the kubelet's 45 s to undo a failed Prepare.
const maxPatience = 30 * time.Second

type runFlags struct {
	node       *nodeFlags
	kubeconfig string
	qps        float32
	burst      int
	cdiDir     string
	hookDir    string
	patience   time.Duration
	interval   time.Duration
	grace      time.Duration
}

func runCommand(vendors []device.Vendor) *cobra.Command {
	var r runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Serve this node's accelerators to the kubelet",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return r.run(cmd.Context(), vendors) },
	}
	flags := cmd.Flags()
	r.node = addNodeFlags(flags, vendors)
	flags.StringVar(&r.kubeconfig, "kubeconfig", "", "kubeconfig file (default: the pod's service account)")
	flags.Float32Var(&r.qps, "kube-api-qps", 100, "requests per second to the API server")
	flags.IntVar(&r.burst, "kube-api-burst", 200, "requests to the API server in one burst; each Prepare makes one")
	flags.StringVar(&r.cdiDir, "cdi-dir", "/var/run/cdi", "directory in which the container runtime looks for CDI files")
	flags.StringVar(&r.hookDir, "hook-dir", "", "directory that has the CDI hook programs (default: that of kerf)")
	flags.DurationVar(&r.patience, "prepare-timeout", maxPatience, "how long Prepare and Unprepare keep trying")
	flags.DurationVar(&r.interval, "sync-interval", 5*time.Second, "time between checks of the hardware and the kubelet")
	flags.DurationVar(&r.grace, "grace-period", 10*time.Minute, "how long a claim must be over before Kerf releases it unasked")
	return cmd
}

func (r *runFlags) complete() error {
	if r.patience <= 0 || r.patience > maxPatience {
		return fmt.Errorf("--prepare-timeout is %s; give a duration above zero and up to %s, since the kubelet waits no longer", r.patience, maxPatience)
	}
	if r.interval <= 0 || r.grace <= 0 {
		return fmt.Errorf("--sync-interval is %s and --grace-period is %s; give durations above zero", r.interval, r.grace)
	}
	if r.hookDir == "" {
		self, err := os.Executable()
		if err != nil {
			return fmt.Errorf("%w; set --hook-dir", err)
		}
		r.hookDir = filepath.Dir(self)
	}
	return r.node.complete()
}

func (r *runFlags) client() (kubernetes.Interface, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: r.kubeconfig}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("there is no cluster to connect to; run kerf in a pod or set --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("read --kubeconfig: %w", err)
	}
	config.QPS, config.Burst = r.qps, r.burst
	return kubernetes.NewForConfig(config)
}

func (r *runFlags) run(ctx context.Context, vendors []device.Vendor) error {
	if err := r.complete(); err != nil {
		return err
	}
	client, err := r.client()
	if err != nil {
		return err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	events := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kerf", Host: r.node.name})

	group, ctx := errgroup.WithContext(ctx)
	for _, vendor := range vendors {
		group.Go(func() error {
			backend := r.node.backend(vendor)
			defer backend.Close()
			return driver.Run(ctx, driver.Options{
				Vendor:     vendor,
				Host:       r.node.host(vendor),
				Backend:    backend,
				Config:     r.node.config,
				Client:     client,
				Events:     events,
				NodeName:   r.node.name,
				KubeletDir: r.node.kubeletDir,
				CDIDir:     r.cdiDir,
				HookDir:    r.hookDir,
				Patience:   r.patience,
				Interval:   r.interval,
				Grace:      r.grace,
			})
		})
	}
	return group.Wait()
}
