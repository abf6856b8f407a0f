package main

// #include "abi.h"
import "C"

import (
	"slices"

	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// busyPID is the process that runs on a busy instance. It lies beyond the
// kernel's range, so that it never names a real one.
const busyPID = 1<<22 + 1

//export nvmlDeviceGetComputeRunningProcesses
func nvmlDeviceGetComputeRunningProcesses(h C.handle_t, count *C.uint, out *C.process_v1_t) C.int {
	return listProcesses("nvmlDeviceGetComputeRunningProcesses", h, count, out, func(p C.process_t) C.process_v1_t {
		return C.process_v1_t{pid: p.pid, usedMemory: p.usedMemory}
	})
}

//export nvmlDeviceGetComputeRunningProcesses_v2
func nvmlDeviceGetComputeRunningProcesses_v2(h C.handle_t, count *C.uint, out *C.process_t) C.int {
	return listProcesses("nvmlDeviceGetComputeRunningProcesses_v2", h, count, out, func(p C.process_t) C.process_t { return p })
}

//export nvmlDeviceGetComputeRunningProcesses_v3
func nvmlDeviceGetComputeRunningProcesses_v3(h C.handle_t, count *C.uint, out *C.process_t) C.int {
	return listProcesses("nvmlDeviceGetComputeRunningProcesses_v3", h, count, out, func(p C.process_t) C.process_t { return p })
}

func listProcesses[T any](name string, h C.handle_t, count *C.uint, out *T, convert func(C.process_t) T) C.int {
	return query(name, h, anyDevice, func(t target) error {
		if count == nil {
			return nvidia.ErrInvalidArgument
		}
		processes, err := t.processes()
		if err != nil {
			return err
		}
		room := int(*count)
		*count = C.uint(len(processes))
		switch {
		case len(processes) == 0:
			return nil
		case len(processes) > room:
			return nvidia.ErrInsufficientSize
		}
		list := make([]T, len(processes))
		for i, p := range processes {
			list[i] = convert(p)
		}
		return putList(out, count, list)
	})
}

// processes lists those that have a context or a load, and one for each MIG device that was made busy by hand.
func (t target) processes() (processes []C.process_t, err error) {
	devices, err := t.gpu.MIGDevices()
	if err != nil {
		return nil, err
	}
	for _, d := range devices {
		if d.Instance.Busy && (t.kind == gpuKind || d.Compute.Slot == t.ci.Slot) {
			processes = append(processes, C.process_t{pid: busyPID, gpuInstanceId: C.uint(d.Instance.ID), computeInstanceId: C.uint(d.Compute.ID)})
		}
	}
	contexts, err := t.contextsAndJobs()
	for _, c := range contexts {
		// WholeGPU becomes 0xFFFFFFFF, which is NVML's id for no instance.
		process := C.process_t{pid: C.uint(c.Process.PID()), gpuInstanceId: C.uint(c.Instance), computeInstanceId: C.uint(min(c.Instance, 0))}
		i := slices.IndexFunc(processes, func(p C.process_t) bool { return p.pid == process.pid && p.gpuInstanceId == process.gpuInstanceId })
		if i < 0 {
			i, processes = len(processes), append(processes, process)
		}
		processes[i].usedMemory += C.ulonglong(c.Bytes)
	}
	return processes, err
}

// contextsAndJobs lists the contexts, and each job as one. A process in a container cannot write
// to the node's procfs, so it gets its entry there now, before the caller learns its id.
func (t target) contextsAndJobs() ([]nvidia.Context, error) {
	contexts, err := t.contexts()
	if err != nil {
		return nil, err
	}
	for _, c := range contexts {
		if err := t.gpu.ShowProcess(c.Process, c.Cgroup.Path); err != nil {
			return nil, err
		}
	}
	work, err := t.work()
	for instance, w := range work {
		for _, job := range w.Jobs {
			contexts = append(contexts, nvidia.Context{Process: job.Process, Instance: instance, Bytes: uint64(job.Load.MemoryMiB) * nvidia.MiB})
		}
	}
	return contexts, err
}

// contexts lists those of a MIG device, or all that are anywhere on a GPU.
func (t target) contexts() ([]nvidia.Context, error) {
	contexts, err := t.gpu.Contexts()
	return slices.DeleteFunc(contexts, func(c nvidia.Context) bool { return t.kind != gpuKind && c.Instance != t.gi.ID }), err
}
