package main

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var traceColumns = [...]string{"num_gpu", "gpu_milli", "creation_time", "deletion_time"}

// maxTraceGPUs is the most that one pod can get of a node.
const maxTraceGPUs = 8

// tracePod is a pod that asks for thousandths of each GPU. Its job has them rounded up to a profile.
type tracePod struct {
	job
	milli int64
}

// readTrace reads pods in the format of Alibaba's cluster-trace-gpu-v2023.
func readTrace(path string) ([]tracePod, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := csv.NewReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	heading, err := reader.Read()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var columns [len(traceColumns)]int
	for i, name := range traceColumns {
		columns[i] = slices.IndexFunc(heading, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
		if columns[i] < 0 {
			return nil, fmt.Errorf("%s has no column %s; its first line must name %s, separated by commas", path, name, traceColumns)
		}
	}
	var pods []tracePod
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if strings.TrimSpace(strings.Join(row, "")) == "" {
			continue
		}
		line, _ := reader.FieldPos(0)
		var values [len(traceColumns)]uint64
		for i, column := range columns {
			if values[i], err = strconv.ParseUint(strings.TrimSpace(row[column]), 10, 53); err != nil {
				return nil, fmt.Errorf("%s:%d: %s is %q; give a whole number", path, line, traceColumns[i], row[column])
			}
		}
		gpus, milli, from, until := values[0], values[1], values[2], values[3]
		if gpus > maxTraceGPUs || milli > 1000 || until < from {
			return nil, fmt.Errorf("%s:%d: a pod has up to %d GPUs and 1000 gpu_milli, and ends after it starts", path, line, maxTraceGPUs)
		}
		fit := h100Sizes[slices.IndexFunc(h100Sizes, func(s size) bool { return uint64(s.units)*1000 >= 7*milli })]
		if gpus > 0 {
			pods = append(pods, tracePod{job{fit, int(gpus), float64(from), float64(until - from)}, int64(milli)})
		}
	}
	if len(pods) == 0 {
		return nil, fmt.Errorf("%s has no pod with a GPU", path)
	}
	slices.SortStableFunc(pods, func(a, b tracePod) int { return cmp.Compare(a.arrival, b.arrival) })
	return pods, nil
}
