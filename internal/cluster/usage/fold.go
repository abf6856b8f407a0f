package usage

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// EncodedSize returns the bytes that a part of a record takes in the API server, which stores custom resources as JSON.
func EncodedSize[T v1alpha1.UsageDay | v1alpha1.HeldClaims](part *T) int {
	data, _ := json.Marshal(part) // these types cannot fail
	return len(data)
}

// Bounds are sizes of a day, in bytes.
type Bounds struct {
	// WithPodLabels is the size beyond which rows lose the labels in which they differ from the namespace's other rows.
	WithPodLabels int
	// Most is never exceeded. It costs sizes, then models, then the remaining labels, and at last the smallest namespaces' names.
	Most int
}

// Fold merges rows until a day is within its bounds. The day's total stays the same.
func Fold(day *v1alpha1.UsageDay, bounds Bounds) {
	size := foldLongest(day, EncodedSize(day), bounds.WithPodLabels, blurLabels)
	if size = foldLongest(day, size, bounds.Most, blurLabels, blurSize, blurModel); size <= bounds.Most {
		return
	}
	for i, namespace := range day.Namespaces {
		day.Namespaces[i].Rows = []v1alpha1.UsageRow{{Model: Other, Size: Other, Folded: true, UsageAmounts: Total(namespace)}}
	}
	// A quarter goes at once. That leaves room in which a namespace that is new can grow before the next are chosen.
	for len(day.Namespaces) > 1 && EncodedSize(day) > bounds.Most {
		slices.SortFunc(day.Namespaces, func(a, b v1alpha1.NamespaceUsage) int {
			return cmp.Compare(Total(b).MemoryMiBSeconds, Total(a).MemoryMiBSeconds)
		})
		for i := (len(day.Namespaces) - 1) * 3 / 4; i < len(day.Namespaces); i++ {
			day.Namespaces[i].Name, day.Namespaces[i].UID = Other, ""
		}
		Add(day, nil)
	}
}

// blur takes a detail from a row, given the labels that all rows of its namespace have.
type blur func(row *v1alpha1.UsageRow, common map[string]string)

func blurLabels(row *v1alpha1.UsageRow, common map[string]string) {
	row.Labels, row.Folded = common, true
}
func blurSize(row *v1alpha1.UsageRow, _ map[string]string)  { row.Size = Other }
func blurModel(row *v1alpha1.UsageRow, _ map[string]string) { row.Model = Other }

// foldLongest shrinks a day of some size towards a bound, and returns its new size. The namespaces with the most rows
// lose detail first, so that one team's labels cost the other teams nothing.
func foldLongest(day *v1alpha1.UsageDay, size, bound int, blurs ...blur) int {
	most := 0
	for _, namespace := range day.Namespaces {
		most = max(most, len(namespace.Rows))
	}
	for most > 1 && size > bound {
		most = most * 3 / 4
		for i, namespace := range day.Namespaces {
			day.Namespaces[i].Rows = foldRows(namespace.Rows, most, blurs)
		}
		size = EncodedSize(day)
	}
	return size
}

// foldRows blurs the smallest rows, with one blur after another, until at most so many rows are left or no blur is.
func foldRows(rows []v1alpha1.UsageRow, most int, blurs []blur) []v1alpha1.UsageRow {
	if len(rows) <= most {
		return rows
	}
	common := commonLabels(rows)
	for _, blur := range blurs {
		// Halving what is spared bounds the work, however many rows there are.
		for spared := most; len(rows) > most; spared /= 2 {
			rows = slices.Clone(rows)
			for i := spared; i < len(rows); i++ {
				blur(&rows[i], common)
			}
			if rows = mergeRows(rows); spared == 0 {
				break
			}
		}
	}
	return rows
}

func commonLabels(rows []v1alpha1.UsageRow) map[string]string {
	common := maps.Clone(rows[0].Labels)
	for _, row := range rows {
		maps.DeleteFunc(common, func(key, value string) bool { return row.Labels[key] != value })
	}
	return common
}
