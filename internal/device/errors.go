package device

import (
	"errors"
	"fmt"
)

// Kind says what a caller can do about an error.
type Kind string

const (
	// Transient may pass, so the call is worth repeating. Errors of other
	// types than Error count as transient.
	Transient Kind = ""
	// Refused will not pass until someone changes something.
	Refused Kind = "refused"
	// Misconfigured means that the configuration does not suit the card.
	Misconfigured Kind = "misconfigured"
	// Hung means that the hardware did not answer in time.
	Hung Kind = "hung"
	// Lost means that the card cannot be reached.
	Lost Kind = "lost"
	// Unloaded means that the vendor's driver is not running.
	Unloaded Kind = "unloaded"
)

// Error is a failure that keeps its kind on the way between processes. Its
// message ends up in a pod's events, so it gives the cause, then the remedy.
type Error struct {
	Kind    Kind   `json:"kind,omitempty"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an error of this kind.
func (k Kind) Errorf(format string, args ...any) error {
	return &Error{Kind: k, Message: fmt.Sprintf(format, args...)}
}

// KindOf returns the kind of the first Error in err's tree.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return Transient
}

// Flatten returns err as it is sent to another process, or nil.
func Flatten(err error) *Error {
	if err == nil {
		return nil
	}
	return &Error{Kind: KindOf(err), Message: err.Error()}
}
