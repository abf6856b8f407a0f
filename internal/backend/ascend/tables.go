package ascend

import (
	_ "embed"
	"regexp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/device"
)

// family is a generation of chips that follow the same rules.
type family string

const (
	family310P family = "310P"
	family910A family = "910A"
	family910B family = "910B"
	family910C family = "910C"
)

// families go by the chip's name. A 910B without a further digit is of the
// first generation.
var families = []struct {
	name   *regexp.Regexp
	family family
}{
	{regexp.MustCompile(`^(310P|I2)`), family310P},
	{regexp.MustCompile(`^(910B|A2G)\d`), family910B},
	{regexp.MustCompile(`^(Ascend910$|(Ascend)?910_93)`), family910C},
	{regexp.MustCompile(`^910(Pro|Premium)?[AB]$`), family910A},
}

// familyOf returns "" for a chip that follows no family's rules.
func familyOf(name string) family {
	if dcmi.IsVNPU(name) {
		return ""
	}
	for _, f := range families {
		if f.name.MatchString(name) {
			return f.family
		}
	}
	return ""
}

// table is the templates of a kind of chip.
type table struct {
	Family    family            `json:"family"`
	MinCores  int64             `json:"minCores"`
	MinMemory resource.Quantity `json:"minMemory"`
	Memory    resource.Quantity `json:"memory"`
	Engines   v1alpha1.Engines  `json:"engines"`
	// EnginesAreShared says that they do not limit what fits.
	EnginesAreShared bool                `json:"enginesAreShared"`
	Templates        []v1alpha1.Template `json:"templates"`
}

//go:embed tables.yaml
var tablesFile []byte

var tables = sync.OnceValue(func() (all []table) {
	if err := yaml.Unmarshal(tablesFile, &all); err != nil {
		panic(err) // it is compiled in, and every test reads it
	}
	return all
})

// tableFor returns a chip's table, scaled to the chip's real memory and with the
// operator's templates added. A chip that no table matches has only those.
func tableFor(c chip, overrides []v1alpha1.Template) table {
	found := table{EnginesAreShared: true}
	for _, t := range tables() {
		if t.Family == c.family && c.aiCores >= t.MinCores && c.memory >= t.MinMemory.Value() {
			found = t
			break
		}
	}
	found.Templates = slices.DeleteFunc(slices.Clone(found.Templates), func(t v1alpha1.Template) bool {
		return slices.ContainsFunc(overrides, func(o v1alpha1.Template) bool { return o.Name == t.Name })
	})
	for i, t := range found.Templates {
		templateMiB, chipMiB, tableMiB := t.Memory.Value()/device.MiB, c.memory/device.MiB, found.Memory.Value()/device.MiB
		mib := templateMiB * chipMiB / tableMiB
		found.Templates[i].Memory = *resource.NewQuantity(mib*device.MiB, resource.BinarySI)
	}
	found.Templates = append(found.Templates, overrides...)
	return found
}
