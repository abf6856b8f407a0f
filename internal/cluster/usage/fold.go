package usage

import (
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

// Fold merges rows until a day takes at most so many bytes, or each namespace has only its total left. The namespaces
// with the most rows lose detail first, so that one team's labels cost the other teams nothing.
func Fold(day *v1alpha1.UsageDay, bytes int) {
	most := 0
	for _, namespace := range day.Namespaces {
		most = max(most, len(namespace.Rows))
	}
	for most > 0 && EncodedSize(day) > bytes {
		most = most * 3 / 4
		for i, namespace := range day.Namespaces {
			day.Namespaces[i].Rows = foldRows(namespace.Rows, most)
		}
	}
}

// foldRows returns at most so many rows with the same total, or for 0 one row without labels. The smallest rows lose
// their labels first, then their sizes, and then their models. Labels that all rows share, such as the namespace's, stay.
func foldRows(rows []v1alpha1.UsageRow, most int) []v1alpha1.UsageRow {
	if len(rows) <= most {
		return rows
	}
	var common map[string]string
	if most > 0 {
		common = commonLabels(rows)
	}
	for _, blur := range []func(*v1alpha1.UsageRow){
		func(row *v1alpha1.UsageRow) { row.Labels, row.Folded = common, true },
		func(row *v1alpha1.UsageRow) { row.Size = Other },
		func(row *v1alpha1.UsageRow) { row.Model = Other },
	} {
		// Halving what is spared bounds the work, however many rows there are.
		for spared := most; len(rows) > most; spared /= 2 {
			rows = slices.Clone(rows)
			for i := spared; i < len(rows); i++ {
				blur(&rows[i])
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
