package nvidia

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

// resetRemedy includes the pause because Kerf's own NVML session blocks a reset.
const resetRemedy = "reset the GPU (`kerf pause`, `nvidia-smi --gpu-reset`, `kerf resume`) or reboot the node"

// failure explains an NVML result to an operator.
func failure(action string, ret nvml.Return) error {
	kind, remedy := device.Transient, "look for NVRM lines in the node's kernel log, and if it lasts, "+resetRemedy
	switch ret {
	case nvml.ERROR_LIBRARY_NOT_FOUND, nvml.ERROR_DRIVER_NOT_LOADED, nvml.ERROR_LIB_RM_VERSION_MISMATCH, nvml.ERROR_UNINITIALIZED:
		kind, remedy = device.Unloaded, "load the NVIDIA kernel driver that matches the installed libraries"
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_GPU_NOT_FOUND:
		kind, remedy = device.Lost, resetRemedy
	case nvml.ERROR_RESET_REQUIRED:
		kind, remedy = device.Refused, resetRemedy
	case nvml.ERROR_NO_PERMISSION:
		kind, remedy = device.Refused, "run Kerf as root in a privileged container"
	case nvml.ERROR_IN_USE:
		remedy = "stop the processes that hold the GPU (fuser -v /dev/nvidia*)"
	case nvml.ERROR_INSUFFICIENT_RESOURCES:
		remedy = "see what occupies the GPU with nvidia-smi mig -lgi"
	}
	return kind.Errorf("%s: NVML says %q; %s", action, ret.Error(), remedy)
}
