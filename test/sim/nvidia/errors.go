package nvidia

import "fmt"

// Error is an NVML return code other than success.
type Error int

// The codes that the rules give, and those likely to be injected.
const (
	ErrUninitialized         Error = 1
	ErrInvalidArgument       Error = 2
	ErrNotSupported          Error = 3
	ErrNoPermission          Error = 4
	ErrNotFound              Error = 6
	ErrInsufficientSize      Error = 7
	ErrDriverNotLoaded       Error = 9
	ErrTimeout               Error = 10
	ErrFunctionNotFound      Error = 13
	ErrGPUIsLost             Error = 15
	ErrResetRequired         Error = 16
	ErrOperatingSystem       Error = 17
	ErrLibraryMismatch       Error = 18
	ErrInUse                 Error = 19
	ErrInsufficientResources Error = 23
	ErrVersionMismatch       Error = 25
	ErrUnknown               Error = 999
)

var errorStrings = map[Error]string{
	ErrUninitialized:         "Uninitialized",
	ErrInvalidArgument:       "Invalid Argument",
	ErrNotSupported:          "Not Supported",
	ErrNoPermission:          "Insufficient Permissions",
	ErrNotFound:              "Not Found",
	ErrInsufficientSize:      "Insufficient Size",
	ErrDriverNotLoaded:       "Driver Not Loaded",
	ErrTimeout:               "Timeout",
	ErrFunctionNotFound:      "Function Not Found",
	ErrGPUIsLost:             "GPU is lost",
	ErrResetRequired:         "GPU requires reset",
	ErrOperatingSystem:       "GPU access blocked by the operating system",
	ErrLibraryMismatch:       "Driver/library version mismatch",
	ErrInUse:                 "In use by another client",
	ErrInsufficientResources: "Insufficient Resources",
	ErrVersionMismatch:       "Argument version mismatch",
	ErrUnknown:               "Unknown Error",
}

// Error returns the text of nvmlErrorString.
func (e Error) Error() string {
	if text, ok := errorStrings[e]; ok {
		return text
	}
	return fmt.Sprintf("Unknown Error (%d)", int(e))
}
