package claims

import (
	"errors"

	"github.com/kerf-dra/kerf/internal/device"
)

// notStartedError says that ensureDevice failed before it touched the hardware.
type notStartedError struct{ error }

func (e notStartedError) Unwrap() error { return e.error }

func isNotStarted(err error) bool { return errors.As(err, &notStartedError{}) }

// editsError says that a device exists, but that its container edits cannot be read,
// as while a file of the vendor's driver is missing. Running containers are not harmed.
type editsError struct{ error }

func (e editsError) Unwrap() error { return e.error }

func isEditsError(err error) bool { return errors.As(err, &editsError{}) }

// limitsError says that the backend could not bring a card's limits into line with its records.
type limitsError struct{ error }

func (e limitsError) Unwrap() error { return e.error }

func isLimitsError(err error) bool { return errors.As(err, &limitsError{}) }

// isUnreachable reports whether the card, or the vendor's whole driver, is away.
func isUnreachable(err error) bool {
	kind := device.KindOf(err)
	return kind == device.Lost || kind == device.Unloaded
}

// errNotApplied is the error for a call that reported success and had no effect.
func errNotApplied(what string) error {
	return device.Transient.Errorf("the vendor's driver says that it %s, but the chip shows otherwise; "+
		"check the node's kernel log, and reset the chip if it lasts", what)
}
