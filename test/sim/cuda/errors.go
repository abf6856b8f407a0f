package cuda

import (
	"errors"
	"fmt"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// Error is a CUresult other than success.
type Error int

// The codes that the rules give.
const (
	ErrInvalidValue        Error = 1
	ErrOutOfMemory         Error = 2
	ErrNotInitialized      Error = 3
	ErrDeviceUnavailable   Error = 46
	ErrNoDevice            Error = 100
	ErrInvalidDevice       Error = 101
	ErrInvalidContext      Error = 201
	ErrIllegalAddress      Error = 700
	ErrContextDestroyed    Error = 709
	ErrNotPermitted        Error = 800
	ErrDriverMismatch      Error = 803
	ErrMPSConnectionFailed Error = 805
	ErrMPSRPCFailure       Error = 806
	ErrMPSServerNotReady   Error = 807
	ErrMPSMaxClients       Error = 808
	ErrMPSClientTerminated Error = 810
	ErrUnknown             Error = 999
)

var errorNames = map[Error]string{
	ErrInvalidValue:        "INVALID_VALUE",
	ErrOutOfMemory:         "OUT_OF_MEMORY",
	ErrNotInitialized:      "NOT_INITIALIZED",
	ErrDeviceUnavailable:   "DEVICE_UNAVAILABLE",
	ErrNoDevice:            "NO_DEVICE",
	ErrInvalidDevice:       "INVALID_DEVICE",
	ErrInvalidContext:      "INVALID_CONTEXT",
	ErrIllegalAddress:      "ILLEGAL_ADDRESS",
	ErrContextDestroyed:    "CONTEXT_IS_DESTROYED",
	ErrNotPermitted:        "NOT_PERMITTED",
	ErrDriverMismatch:      "SYSTEM_DRIVER_MISMATCH",
	ErrMPSConnectionFailed: "MPS_CONNECTION_FAILED",
	ErrMPSRPCFailure:       "MPS_RPC_FAILURE",
	ErrMPSServerNotReady:   "MPS_SERVER_NOT_READY",
	ErrMPSMaxClients:       "MPS_MAX_CLIENTS_REACHED",
	ErrMPSClientTerminated: "MPS_CLIENT_TERMINATED",
	ErrUnknown:             "UNKNOWN",
}

// Error returns the text of cuGetErrorName.
func (e Error) Error() string {
	if name, ok := errorNames[e]; ok {
		return "CUDA_ERROR_" + name
	}
	return fmt.Sprint("CUDA_ERROR_", int(e))
}

// Code returns what CUDA reports for an error. It is ErrUnknown if the simulator itself has failed.
func Code(err error) Error {
	var (
		code    Error
		refusal nvidia.Error
	)
	switch {
	case errors.As(err, &code):
		return code
	case errors.Is(err, core.ErrUnloaded):
		return ErrNoDevice
	case errors.Is(err, nvidia.ErrLibraryMismatch):
		return ErrDriverMismatch
	case errors.Is(err, core.ErrLost), errors.As(err, &refusal):
		return ErrDeviceUnavailable
	}
	return ErrUnknown
}
