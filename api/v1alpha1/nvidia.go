package v1alpha1

import "encoding/json"

// MIGMode says whether Kerf may switch a GPU's MIG mode.
type MIGMode string

const (
	// MIGAuto switches as claims need. It is the default.
	MIGAuto MIGMode = "auto"
	// MIGOn serves only partitions.
	MIGOn MIGMode = "on"
	// MIGOff serves only the whole GPU.
	MIGOff MIGMode = "off"
)

// UnmarshalJSON also takes the booleans that YAML makes of an unquoted on or off.
func (m *MIGMode) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case "true":
		*m = MIGOn
	case "false":
		*m = MIGOff
	default:
		return json.Unmarshal(data, (*string)(m))
	}
	return nil
}
