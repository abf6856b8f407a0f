package device

// Health is what a card says of itself at one moment.
type Health struct {
	// Faults hold now, and are reported for as long as they do.
	Faults []Fault `json:"faults,omitempty"`
	// Alarms are reported once, so the caller must remember them.
	Alarms []Fault `json:"alarms,omitempty"`
	// Verdict is the vendor driver's opinion on whether alarms still matter.
	Verdict Verdict `json:"verdict,omitempty"`
	// Odometer only falls when the card is reset. It is 0 where unknown.
	Odometer uint64 `json:"odometer,omitempty"`
}

// Fault is something that makes a chip unfit for new work.
type Fault struct {
	Chip string `json:"chip"`
	// Code is a label value, such as xid-79.
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Verdict says whether a card needs a reset.
type Verdict string

// The verdicts.
const (
	NoVerdict  Verdict = ""
	Sound      Verdict = "sound"
	NeedsReset Verdict = "needs-reset"
)
