package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
)

const (
	// controllerAddress is on the lab's own network.
	controllerAddress = "127.0.0.1:8080"
	// schedulerSeconds is the histogram of the scheduler's time to choose a node, which leaves out the binding.
	schedulerSeconds  = "scheduler_scheduling_algorithm_duration_seconds"
	controllerSeconds = "kerf_controller_plan_search_duration_seconds"
)

// startController starts a kerf-controller whose log has a name.
func (f *crowdedFleet) startController(ctx context.Context, name lab.Component, flags ...string) (*exec.Cmd, error) {
	log, err := os.Create(f.lab.LogPath(name))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	controller := exec.CommandContext(ctx, bin("kerf-controller"), append([]string{"--kubeconfig", f.lab.Kubeconfig(),
		"--leader-elect-namespace", namespace, "--metrics-address", controllerAddress, "--probe-address=0"}, flags...)...)
	controller.Stderr = log
	if err := f.lab.StartCommand(controller); err != nil {
		return nil, fmt.Errorf("start kerf-controller: %w; run `make build`", err)
	}
	return controller, nil
}

// startBoth starts the scheduler and the controller, and waits until each has read the cluster.
// The jobs for teams are off, since `bench teams` measures those.
func (f *crowdedFleet) startBoth(ctx context.Context) (err error) {
	if f.controller, err = f.startController(ctx, lab.ControllerName, withoutTeams...); err != nil {
		return err
	}
	if err := f.lab.Start(ctx, lab.Scheduler); err != nil {
		return err
	}
	if err := f.placeOne(ctx); err != nil {
		return err
	}
	return await(ctx, "the controller has labelled every node", func(ctx context.Context) (bool, error) {
		unlabelled, err := f.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: "!" + v1alpha1.LabelFullness})
		// The lab's own node has no devices, and gets no label.
		return err == nil && len(unlabelled.Items) <= 1, err
	})
}

// stopController lets the controller give up its lease, so that the next one need not wait for it.
func (f *crowdedFleet) stopController() error {
	controller := f.controller
	f.controller = nil
	return errors.Join(controller.Process.Signal(syscall.SIGTERM), controller.Wait())
}

func (f *crowdedFleet) stopBoth(ctx context.Context) error {
	return errors.Join(f.stopController(), f.lab.Stop(ctx, lab.Scheduler, syscall.SIGKILL))
}

func (f *crowdedFleet) controllerMetrics(ctx context.Context) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+controllerAddress+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{DialContext: f.lab.Dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// meanDuring returns the mean of what a histogram observes while work runs.
func meanDuring(ctx context.Context, scrape func(context.Context) ([]byte, error), histogram string, work func() error) (float64, error) {
	read := func() (sum, count float64, err error) {
		text, err := scrape(ctx)
		if err != nil {
			return 0, 0, err
		}
		all := func(string) bool { return true }
		sum, sumErr := sumSeries(text, histogram+"_sum", all)
		count, countErr := sumSeries(text, histogram+"_count", all)
		return sum, count, errors.Join(sumErr, countErr)
	}
	sumBefore, countBefore, err := read()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	sum, count, err := read()
	return (sum - sumBefore) / (count - countBefore), err
}

// sumSeries adds up the series of a metric whose labels are kept. It fails if there is none, lest a renamed metric read as 0.
func sumSeries(text []byte, name string, keep func(labels string) bool) (sum float64, err error) {
	found := false
	for _, series := range regexp.MustCompile(`(?m)^`+name+`(\{.*\})? (\S+)$`).FindAllSubmatch(text, -1) {
		value, err := strconv.ParseFloat(string(series[2]), 64)
		if err != nil {
			return 0, err
		}
		if keep(string(series[1])) {
			sum, found = sum+value, true
		}
	}
	if !found {
		return 0, fmt.Errorf("there is no metric %s; run `make build programs`", name)
	}
	return sum, nil
}

var readVerb = regexp.MustCompile(`verb="(GET|LIST|WATCH|WATCHLIST)"`)

func isWriteOtherThanLease(labels string) bool {
	return !readVerb.MatchString(labels) && !strings.Contains(labels, `resource="leases"`)
}

// changedWrites returns the lines of the API server's later metrics that count a write which the earlier ones lack.
func changedWrites(earlier, later []byte) (lines string) {
	for _, series := range regexp.MustCompile(`(?m)^apiserver_request_total\{.*\n`).FindAll(later, -1) {
		if isWriteOtherThanLease(string(series)) && !bytes.Contains(earlier, series) {
			lines += "Written at rest: " + string(series)
		}
	}
	return lines
}

// footprint is a process's resident memory, in MiB.
type footprint struct{ now, peak float64 }

func (f *crowdedFleet) footprints(ctx context.Context) (scheduler, controller footprint, err error) {
	dir, err := f.lab.ProcDir(ctx, lab.Scheduler)
	if err != nil {
		return scheduler, controller, err
	}
	scheduler, schedulerErr := readFootprint(dir)
	controller, controllerErr := readFootprint(fmt.Sprint("/proc/", f.controller.Process.Pid))
	return scheduler, controller, errors.Join(schedulerErr, controllerErr)
}

func readFootprint(procDir string) (p footprint, err error) {
	status, err := os.ReadFile(procDir + "/status")
	if err != nil {
		return p, err
	}
	for field, mib := range map[string]*float64{"VmRSS": &p.now, "VmHWM": &p.peak} {
		_, kib, _ := strings.Cut(string(status), "\n"+field+":")
		if _, err := fmt.Sscan(kib, mib); err != nil {
			return p, fmt.Errorf("read %s in %s/status: %w", field, procDir, err)
		}
		*mib /= 1024
	}
	return p, nil
}
