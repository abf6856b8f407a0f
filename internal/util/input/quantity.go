package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
)

// maxDigits limits both the digits and the exponent of a quantity. Kubernetes
// computes with all of the digits, so it takes hours to round 1e-999999999.
const maxDigits = 64

// ErrQuantity is for a quantity that would take too long to compute with.
var ErrQuantity = fmt.Errorf("a quantity has over %d digits, or an exponent beyond %[1]d", maxDigits)

// OversizedQuantity reports whether text, if it were taken for a quantity, would be refused with ErrQuantity.
func OversizedQuantity(text []byte) bool {
	text = bytes.TrimSpace(text)
	suffix := bytes.TrimLeft(text, "+-.0123456789")
	if len(text)-len(suffix) > maxDigits {
		return true
	}
	if len(suffix) == 0 || suffix[0] != 'e' && suffix[0] != 'E' {
		return false
	}
	exponent, err := strconv.ParseInt(string(suffix[1:]), 10, 64)
	return err == nil && (exponent > maxDigits || exponent < -maxDigits)
}

// CheckQuantities returns ErrQuantity if decoding valid JSON into a T would parse an oversized quantity.
// It may also return another reason why the JSON is no T.
//
// Text such as 12e45678 is harmless in a label, and only T says which values
// are quantities. So a copy of the JSON is decoded, in which each oversized
// value is replaced with one that a quantity refuses at once.
func CheckQuantities[T any](data []byte) error {
	const invalidQuantity = `"1ee"`
	// probe is the copy of data[:copied]. It stays nil while no value is oversized.
	var probe []byte
	copied := 0
	for start := 0; start < len(data); {
		end := endOfToken(data, start)
		if end-start > len("e1") && OversizedQuantity(bytes.Trim(data[start:end], `"`)) {
			probe = append(probe, data[copied:start]...)
			probe = append(probe, invalidQuantity...)
			copied = end
		}
		start = end
	}
	if probe == nil {
		return nil
	}
	err := json.Unmarshal(append(probe, data[copied:]...), new(T))
	if errors.Is(err, resource.ErrSuffix) {
		return ErrQuantity
	}
	return err
}

// endOfToken returns the end of the JSON string or number at start. Any other byte is a token by itself.
func endOfToken(data []byte, start int) int {
	switch first := data[start]; {
	case first == '"':
		for i := start + 1; i < len(data); i++ {
			switch data[i] {
			case '\\':
				i++
			case '"':
				return i + 1
			}
		}
		return len(data)
	case first == '-' || '0' <= first && first <= '9':
		return len(data) - len(bytes.TrimLeft(data[start:], "+-.0123456789eE"))
	}
	return start + 1
}
