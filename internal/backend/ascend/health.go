package ascend

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/device"
)

// Check implements device.Backend.
func (b *backend) Check(_ context.Context, card device.Address, _ v1alpha1.Config) (device.Health, error) {
	var health device.Health
	chips, err := b.chips(card)
	if err != nil {
		return health, err
	}
	for _, c := range chips {
		reported := readHealth(c)
		if fault, ok := reported.fault(); ok {
			fault.Chip = chipName(c)
			health.Faults = append(health.Faults, fault)
		}
		if fault, ok := b.checkLink(c, reported); ok {
			health.LinkFaults = append(health.LinkFaults, fault)
		}
	}
	return health, nil
}

// chipHealth is what a chip says of its health.
type chipHealth struct {
	grade              dcmi.Grade
	codes              []dcmi.FaultCode
	gradeErr, codesErr error
}

func readHealth(c dcmi.Chip) (h chipHealth) {
	h.grade, h.gradeErr = tryTwice(c.Health)
	h.codes, h.codesErr = tryTwice(c.FaultCodes)
	slices.Sort(h.codes)
	return h
}

// tryTwice repeats a query that fails, since failing once is not a fault.
func tryTwice[T any](query func() (T, error)) (T, error) {
	if result, err := query(); err == nil {
		return result, nil
	}
	return query()
}

// fault returns what makes the chip unfit for new work.
func (h chipHealth) fault() (device.Fault, bool) {
	const remedy = "see `npu-smi info -t health`, and reset the chip"
	code, disabled := firstDisabling(h.codes)
	staysInService := h.grade == dcmi.MajorAlarm && onlySubHealthy(h.codes)
	switch {
	case h.gradeErr != nil:
		return device.Fault{Code: "failing", Message: failure("read the chip's health", h.gradeErr).Error()}, true
	case h.grade > dcmi.MinorAlarm && !staysInService:
		return device.Fault{Code: h.grade.String(), Message: fmt.Sprintf("the chip reports its health as %s; %s", h.grade, remedy)}, true
	case disabled:
		return device.Fault{
			Code:    "code-" + strings.ToLower(code.String()),
			Message: fmt.Sprintf("the chip reports fault code %s, for which Huawei takes a chip out of service; %s", code, remedy),
		}, true
	case h.grade == dcmi.MinorAlarm && h.codesErr != nil && !unavailable(h.codesErr):
		return device.Fault{Code: "failing", Message: failure("read the fault codes of the chip's alarm", h.codesErr).Error()}, true
	}
	return device.Fault{}, false
}

// checkLink returns the fault of a RoCE link that is in use and down.
func (b *backend) checkLink(c dcmi.Chip, h chipHealth) (device.Fault, bool) {
	l, configured := linkOf(b.host, c)
	if !configured {
		return device.Fault{}, false
	}
	// Without the codes, the link counts as it was last seen.
	if h.codesErr == nil {
		if err := l.record(slices.Contains(h.codes, linkDown)); err != nil {
			klog.ErrorS(err, "Cannot keep track of a RoCE link; check that the node's disk is writable and has room", "chip", l.chip)
		}
	}
	return l.fault()
}
