package hami

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8syaml "sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

const configKey = "device-config.yaml"

// findConfig returns the device config, bare or in a ConfigMap, or nil.
func findConfig(documents []*yaml.Node) (*yaml.Node, error) {
	var found []*yaml.Node
	for _, document := range documents {
		root := expand(document.Content[0])
		if get(root, "kind") == nil && cmp.Or(get(root, "nvidia"), get(root, "vnpus")) != nil {
			found = append(found, root)
		}
		for _, object := range append(items(root, "items"), root) {
			if embedded := get(object, "data", configKey); embedded != nil {
				inner, err := parse([]byte(embedded.Value))
				if err != nil || len(inner) == 0 {
					return nil, fmt.Errorf("%s: %w", configKey, cmp.Or(err, errors.New("it is empty; give the output of "+getConfig)))
				}
				found = append(found, expand(inner[0].Content[0]))
			}
		}
	}
	switch len(found) {
	case 0:
		return nil, nil
	case 1:
		return found[0], nil
	}
	return nil, errors.New("the file has several device configs; give one at a time")
}

func (im *importer) convertConfig(root *yaml.Node) ([]byte, error) {
	config := v1alpha1.Config{TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.ConfigKind}}
	config.Rules = append(im.gpuRules(get(root, "nvidia")), im.npuRules(get(root, "vnpus"))...)
	if others := slices.DeleteFunc(keysOf(root), func(key string) bool { return key == "nvidia" || key == "vnpus" }); len(others) > 0 {
		im.note("left out: the vendors %s, which Kerf does not serve", strings.Join(others, ", "))
	}
	im.note("kept open: a model that no rule names offers all its profiles")
	return k8syaml.Marshal(config)
}

var (
	profileName = regexp.MustCompile(`^(\d+g\.)\d+gb`)
	// The lists of profiles, now and in older versions.
	profileLists = []string{"migProfileAllowlist", "knownMigGeometries"}
	// patternSyntax is what a model's name must not be read as.
	patternSyntax = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
)

func (im *importer) gpuRules(nvidia *yaml.Node) (rules []v1alpha1.Rule) {
	for _, entry := range slices.Concat(items(nvidia, profileLists[0]), items(nvidia, profileLists[1])) {
		var labels []string
		walk(cmp.Or(get(entry, "profiles"), get(entry, "allowedGeometries")), func(node *yaml.Node) {
			if profileName.MatchString(node.Value) {
				labels = append(labels, node.Value)
			}
		})
		for _, name := range items(entry, "models") {
			rule := im.gpuRule(strings.TrimSpace(name.Value), labels)
			// In HAMi the first entry for a model counts.
			if name.Value != "" && !slices.ContainsFunc(rules, func(r v1alpha1.Rule) bool { return slices.Equal(r.Match.Models, rule.Match.Models) }) {
				rules = append(rules, rule)
			}
		}
	}
	for _, setting := range [][2]string{{"memoryFactor", "1"}, {"defaultMemory", "0"}, {"resourceCountName", gpuCount}, {"resourceMemoryName", gpuMemory}} {
		if value := text(nvidia, setting[0]); value != "" && value != setting[1] {
			im.note("take care: %s is %s, and workloads are converted as if it were %s; adjust them first", setting[0], value, setting[1])
		}
	}
	if rest := slices.DeleteFunc(keysOf(nvidia), func(key string) bool { return slices.Contains(profileLists, key) }); len(rest) > 0 {
		im.note("left out: software sharing and HAMi's resource names, that is nvidia's %s", strings.Join(rest, ", "))
	}
	return rules
}

func (im *importer) gpuRule(name string, labels []string) (rule v1alpha1.Rule) {
	rule.Profiles = []string{}
	model, known := im.models.gpu(name)
	if !known {
		word := patternSyntax.Replace(name)
		model.Models = []string{word, "* " + word, "* " + word + " *", "* " + word + "-*"}
		im.note("unchecked: the model %q is unknown, so its name and profiles are kept as they are; compare them with `kerf inspect`", name)
	} else if !slices.Equal(model.Models, []string{"NVIDIA " + name}) {
		im.note("corrected: the model %q is matched as %q", name, model.Models)
	}
	rule.Match.Models = model.Models
	for _, label := range labels {
		profile, found := find(model.Profiles, func(p string) bool { return strings.HasPrefix(p, profileName.FindStringSubmatch(label)[1]) })
		switch {
		case !known:
			profile = label
		case !found:
			im.note("left out: %s has no profile like %s", model.Models[0], label)
			continue
		case profile != label:
			im.note("corrected: %s of %s is %s", label, model.Models[0], profile)
		}
		if !slices.Contains(rule.Profiles, profile) {
			rule.Profiles = append(rule.Profiles, profile)
		}
	}
	return rule
}

func (im *importer) npuRules(vnpus *yaml.Node) (rules []v1alpha1.Rule) {
	if text(vnpus, "hamiVnpuCore") == "true" {
		im.note("left out: hamiVnpuCore, which is software sharing")
	}
	// Older versions have the list itself under vnpus.
	for _, entry := range slices.Concat(items(vnpus), items(vnpus, "configs")) {
		word := text(entry, "commonWord")
		model, known := im.models.npu(word)
		if !known {
			model, known = im.models.npu("Ascend" + text(entry, "chipName"))
		}
		if !known {
			im.note("left out: the chip %q is unknown; docs/configuration.md says how to give it templates", cmp.Or(word, text(entry, "chipName")))
			continue
		}
		rule := v1alpha1.Rule{Match: v1alpha1.Match{Models: []string{model.Model}}, Settings: v1alpha1.Settings{Profiles: []string{}}}
		var corrections []string
		for _, template := range items(entry, "templates") {
			name := text(template, "name")
			usable, exists := model.Templates[name]
			if !exists {
				im.note("left out: %s of %s, which Huawei's current driver lacks; if yours has it, add it under templates", name, model.Model)
				continue
			}
			if stated := text(template, "memory"); stated != strconv.FormatInt(usable, 10) {
				corrections = append(corrections, fmt.Sprintf("%s has %d MiB, not %s", name, usable, stated))
			}
			rule.Profiles = append(rule.Profiles, name)
		}
		if len(corrections) > 0 {
			im.note("corrected: the usable memory on %s, where %s", model.Model, strings.Join(corrections, "; "))
		}
		if !model.Varies {
			rules = append(rules, rule)
		} else {
			im.note("kept open: the templates of %s depend on its cores, so it gets no rule", model.Model)
		}
	}
	return rules
}
