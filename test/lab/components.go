package lab

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
)

// A Component is a long-running process of the lab.
type Component string

// The lab's components, in the order in which they start.
const (
	Etcd              Component = "etcd"
	APIServer         Component = "kube-apiserver"
	Containerd        Component = "containerd"
	ControllerManager Component = "kube-controller-manager"
	Scheduler         Component = "kube-scheduler"
	Kubelet           Component = "kubelet"
	Driver            Component = "kerf"
)

// controlPlane are the components that only the first node has.
var controlPlane = []Component{Etcd, APIServer, ControllerManager, Scheduler}

// What the lab uses from Options.BinDir.
const (
	driverBinary      = "kerf"
	controllerBinary  = "kerf-controller"
	gateBinary        = "lab/gate"
	probeBinary       = "lab/probe"
	runcWrapperBinary = "lab/runc-wrapper"
)

const (
	etcdAddress      = "127.0.0.1:2379"
	containerdSocket = "/run/containerd/containerd.sock"
	schedulerConfig  = "scheduler.yaml"
	tempDir          = runDir + "/tmp"
	systemPath       = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// A spec says how to run a component and how to tell that it is ready.
type spec struct {
	args  []string
	env   []string
	ready func(context.Context) error
}

func (l *Lab) spec(c Component) (spec, error) {
	s := &l.state
	if s.ControlPlaneOnly && c != Etcd && c != APIServer && c != Scheduler {
		return spec{}, fmt.Errorf("a lab with only a control plane has no %s", c)
	}
	if !s.isFirst() && slices.Contains(controlPlane, c) {
		return spec{}, fmt.Errorf("%s runs on %s, and not on %s", c, NodeName, s.name())
	}
	// Nothing is inherited: the caller's proxy or systemd settings would mislead.
	env := []string{"PATH=" + s.Programs + ":" + systemPath, "TMPDIR=" + tempDir}
	switch c {
	case Etcd:
		return spec{s.etcdArgs(), env, l.etcdReady}, nil
	case APIServer:
		return spec{s.apiServerArgs(), env, l.apiServerReady}, nil
	case Containerd:
		return spec{s.containerdArgs(), env, l.containerdReady}, nil
	case ControllerManager:
		return spec{s.controllerManagerArgs(), env, l.controllerManagerReady}, nil
	case Scheduler:
		return spec{s.schedulerArgs(), env, l.schedulerReady}, nil
	case Kubelet:
		return spec{s.kubeletArgs(), env, l.kubeletReady}, nil
	case Driver:
		ready, err := l.driverReadiness()
		return spec{ready: ready}, err
	default:
		return spec{}, fmt.Errorf("the lab has no component %q", c)
	}
}

func (s *state) etcdArgs() []string {
	return []string{
		s.program(etcdProgram),
		"--data-dir=/var/lib/etcd",
		"--listen-client-urls=http://" + etcdAddress,
		"--advertise-client-urls=http://" + etcdAddress,
		"--listen-peer-urls=http://127.0.0.1:2380",
		// A lone member waits out one election timeout before it serves.
		"--heartbeat-interval=20",
		"--election-timeout=200",
		"--log-level=warn",
		// A thousand nodes' slices, and their history, outgrow the default.
		"--quota-backend-bytes=8589934592",
	}
}

func (s *state) apiServerArgs() []string {
	return s.kubernetesArgs(apiServerProgram,
		"--etcd-servers=http://"+etcdAddress,
		"--advertise-address="+firstNodeIP,
		"--secure-port=443",
		"--service-cluster-ip-range="+serviceCIDR,
		"--tls-cert-file="+s.path(configDir, servingCert),
		"--tls-private-key-file="+s.path(configDir, servingKey),
		"--token-auth-file="+s.path(configDir, tokenFile),
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+s.path(configDir, serviceAccountKey),
		"--service-account-signing-key-file="+s.path(configDir, serviceAccountKey),
		"--kubelet-preferred-address-types=InternalIP",
		"--allow-privileged",
	)
}

func (s *state) containerdArgs() []string {
	return []string{s.program(containerdProgram), "--config=" + s.path(configDir, containerdConfig)}
}

func (s *state) controllerManagerArgs() []string {
	return s.controllerArgs(controllerManagerProgram,
		"--root-ca-file="+s.path(configDir, servingCert),
		"--service-account-private-key-file="+s.path(configDir, serviceAccountKey),
		"--flex-volume-plugin-dir="+volumePluginDir,
		"--node-monitor-period=1s",
		"--secure-port=0",
	)
}

func (s *state) schedulerArgs() []string {
	if s.SchedulerConfig != "" {
		return s.kubernetesArgs(schedulerProgram,
			"--leader-elect=false",
			"--config="+s.path(configDir, schedulerConfig),
			// For SchedulerMetrics.
			"--tls-cert-file="+s.path(configDir, servingCert),
			"--tls-private-key-file="+s.path(configDir, servingKey),
			"--authorization-always-allow-paths=/metrics",
		)
	}
	return s.controllerArgs(schedulerProgram)
}

func (s *state) writeSchedulerConfig() error {
	text := fmt.Sprintf("%s\nclientConnection: {kubeconfig: %q, qps: 200, burst: 400}\n",
		s.SchedulerConfig, s.path(configDir, adminKubeconfig))
	return os.WriteFile(s.path(configDir, schedulerConfig), []byte(text), 0o600)
}

func (s *state) controllerArgs(p Program, args ...string) []string {
	return s.kubernetesArgs(p, append(args,
		"--kubeconfig="+s.path(configDir, adminKubeconfig),
		"--leader-elect=false",
		"--kube-api-qps=200",
		"--kube-api-burst=400",
	)...)
}

func (s *state) kubeletArgs() []string {
	return s.kubernetesArgs(kubeletProgram,
		"--config="+s.path(configDir, kubeletConfig),
		"--kubeconfig="+s.path(configDir, kubeletKubeconfig),
		"--root-dir="+KubeletDir,
		"--node-ip="+s.nodeIP(),
		// For pluginRegistered.
		"--vmodule=dra_plugin_manager=3",
	)
}

func (s *state) kubernetesArgs(p Program, args ...string) []string {
	args = append([]string{s.program(p)}, args...)
	for _, gate := range slices.Sorted(maps.Keys(s.FeatureGates)) {
		args = append(args, fmt.Sprintf("--feature-gates=%s=%t", gate, s.FeatureGates[gate]))
	}
	return args
}
