package hami

import (
	_ "embed" // the table of models
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"
)

//go:embed models.yaml
var modelsFile []byte

type gpuModel struct {
	Pattern          string
	Models, Profiles []string
}

type npuModel struct {
	Word, Model string
	// Varies says that not every chip of the model has these templates.
	Varies    bool
	Templates map[string]int64
}

type modelTable struct {
	GPUs []gpuModel
	NPUs []npuModel
}

func loadModels() (table modelTable, err error) {
	err = yaml.UnmarshalStrict(modelsFile, &table)
	return table, err
}

func (t modelTable) gpu(name string) (gpuModel, bool) {
	return find(t.GPUs, func(m gpuModel) bool { return regexp.MustCompile("(?i)" + m.Pattern).MatchString(name) })
}

func (t modelTable) npu(word string) (npuModel, bool) {
	return find(t.NPUs, func(m npuModel) bool { return m.Word == word })
}

func find[T any](items []T, wanted func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(items, wanted); i >= 0 {
		return items[i], true
	}
	return found, false
}
