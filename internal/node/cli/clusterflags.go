package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/config"
)

// maxPrepareTimeout leaves time within the kubelet's 45 s to undo a failed Prepare.
const maxPrepareTimeout = 30 * time.Second

// clusterFlags are those of the commands that deal with claims.
type clusterFlags struct {
	*nodeFlags
	kubeconfig     string
	qps            float32
	burst          int
	cdiDir         string
	hookDir        string
	prepareTimeout time.Duration
	gracePeriod    time.Duration
}

func addClusterFlags(flags *pflag.FlagSet, vendors []device.Vendor) *clusterFlags {
	c := &clusterFlags{nodeFlags: addNodeFlags(flags, vendors)}
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig file (default: the pod's service account)")
	flags.Float32Var(&c.qps, "kube-api-qps", 100, "requests per second to the API server")
	flags.IntVar(&c.burst, "kube-api-burst", 200, "requests to the API server in one burst; each Prepare makes three")
	flags.StringVar(&c.cdiDir, "cdi-dir", "/var/run/cdi", "directory in which the container runtime looks for CDI files")
	flags.StringVar(&c.hookDir, "hook-dir", "", "directory that has the CDI hook programs (default: that of kerf)")
	flags.DurationVar(&c.prepareTimeout, "prepare-timeout", maxPrepareTimeout, "how long Prepare and Unprepare keep trying")
	flags.DurationVar(&c.gracePeriod, "grace-period", 10*time.Minute,
		"how long a claim must be over before Kerf releases it unasked, and the host may take to replay partitions after a reboot")
	return c
}

func (c *clusterFlags) complete() error {
	if c.prepareTimeout <= 0 || c.prepareTimeout > maxPrepareTimeout {
		return fmt.Errorf("--prepare-timeout is %s; give a duration above zero and up to %s, since the kubelet waits no longer",
			c.prepareTimeout, maxPrepareTimeout)
	}
	if c.gracePeriod <= 0 {
		return fmt.Errorf("--grace-period is %s; give a duration above zero", c.gracePeriod)
	}
	if c.hookDir == "" {
		self, err := os.Executable()
		if err != nil {
			return fmt.Errorf("%w; set --hook-dir", err)
		}
		c.hookDir = filepath.Dir(self)
	}
	return c.nodeFlags.complete()
}

func (c *clusterFlags) client() (kubernetes.Interface, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: c.kubeconfig}
	restConfig, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no cluster to connect to; run kerf in a pod or set --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("read --kubeconfig: %w", err)
	}
	restConfig.QPS, restConfig.Burst = c.qps, c.burst
	restConfig.ContentType = runtime.ContentTypeProtobuf
	return kubernetes.NewForConfig(restConfig)
}

// readConfig returns the file, with only the rules that apply to this node now.
func (c *clusterFlags) readConfig(ctx context.Context) (config.File, error) {
	file, err := config.Read(ctx, c.configPath, c.known)
	if err != nil || !file.UsesLabels() {
		return file, err
	}
	client, err := c.client()
	if err != nil {
		return config.File{}, fmt.Errorf("the configuration matches on node labels, and %w", err)
	}
	node, err := client.CoreV1().Nodes().Get(ctx, c.name, metav1.GetOptions{})
	if err != nil {
		return config.File{}, fmt.Errorf("read the node's labels: %w; check --node-name", err)
	}
	file.Config = file.OnNode(node.Labels)
	return file, nil
}

// newManager returns a manager for a command that has no events to send.
func (c *clusterFlags) newManager(vendor device.Vendor, backend claims.Backend, catalog claims.Catalog) *claims.Manager {
	return claims.New(claims.Options{
		Vendor: vendor, Host: c.host(vendor), NodeName: c.name, CDIDir: c.cdiDir, Backend: backend, Catalog: catalog,
		PrepareTimeout: c.prepareTimeout, GracePeriod: c.gracePeriod, Warn: func(journal.Claim, string, string) {},
	})
}
