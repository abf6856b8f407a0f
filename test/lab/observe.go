package lab

import (
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"
)

// SchedulerMetrics returns the scheduler's metrics as text. The lab must have a SchedulerConfig.
func (l *Lab) SchedulerMetrics(ctx context.Context) ([]byte, error) {
	config := l.RESTConfig()
	config.Host = "https://" + schedulerAddress
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
}

// ProcDir returns the directory in /proc of a running component other than the driver, as seen from outside the lab.
func (l *Lab) ProcDir(ctx context.Context, c Component) (string, error) {
	if err := l.Running(ctx, c); err != nil {
		return "", err
	}
	st, err := l.status(ctx, c)
	return l.Path(fmt.Sprint("/proc/", st.PID)), err
}
