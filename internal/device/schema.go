package device

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// ConfigSchema is a vendor's part in the checks of the configuration file. Every
// field is optional, and leaving one out only loses its check.
type ConfigSchema struct {
	// ChipKind is what messages call the vendor's chips, such as GPUs.
	ChipKind string
	// ChipPrefix is what a chip's name has before its number, such as gpu-.
	ChipPrefix string
	// ModelPrefixes are beginnings of model names that no other vendor uses.
	ModelPrefixes []string
	// ExampleModel is a pattern for match.models, to show in messages.
	ExampleModel string
	// SizeKeys are the vendor's keys that hold a size, as paths below a rule.
	SizeKeys []string

	// OwnKeys returns the keys that are set, of those that only this vendor reads.
	OwnKeys func(v1alpha1.Settings) []string
	// Validate checks the vendor's own settings in one rule.
	Validate func(rule *field.Path, settings v1alpha1.Settings) field.ErrorList
	// CheckProfiles compares the vendor's own settings with Settings.Profiles, which is set.
	CheckProfiles func(v1alpha1.Settings) ProfilesConflict
	// Unrestricted has values for the vendor's own settings under which a chip
	// serves all its devices. A self-test applies them after the file's rules.
	Unrestricted v1alpha1.Settings
}

// ProfilesConflict is a setting that is at odds with the allowed profiles. The
// zero value means that there is none.
type ProfilesConflict struct {
	// Warning continues the words "rules[0].profiles".
	Warning string
	// LeavesNoDevices says that a chip may be left with nothing to serve. Otherwise
	// the conflict is that the profiles have no effect.
	LeavesNoDevices bool
}
