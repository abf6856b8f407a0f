package hami

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// rewriter converts the pods of one object.
type rewriter struct {
	*importer
	object, namespace string
	templates         []template
	changed           bool
}

func (im *importer) convertWorkloads(documents []*yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	var written []template
	pods := 0
	for _, original := range documents {
		document := expand(original)
		root, r := document.Content[0], &rewriter{importer: im}
		objects := items(root, "items")
		if objects == nil {
			objects = []*yaml.Node{root}
		}
		for _, object := range objects {
			r.object, r.namespace = text(object, "kind")+" "+cmp.Or(text(object, "metadata", "name"), text(object, "metadata", "generateName")), text(object, "metadata", "namespace")
			// Whatever the kind, a pod's spec is what has containers.
			walk(object, func(node *yaml.Node) {
				if items(node, "spec", "containers") != nil {
					pods++
					r.convertPod(node)
				}
			})
		}
		for _, t := range r.templates {
			if slices.Contains(written, t) {
				continue
			}
			node, err := t.document()
			if written = append(written, t); err != nil {
				return nil, err
			} else if err := encoder.Encode(node); err != nil {
				return nil, err
			}
		}
		if !r.changed {
			document = original
		}
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
	}
	if pods == 0 {
		return nil, errors.New("it has neither HAMi's device config nor a pod; give workloads, or the output of " + getConfig)
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// convertPod changes all of a pod's containers or none.
func (r *rewriter) convertPod(pod *yaml.Node) {
	spec := get(pod, "spec")
	containers := slices.Concat(items(spec, "initContainers"), items(spec, "containers"))
	shares := make([][]share, len(containers))
	for i, container := range containers {
		var err error
		if shares[i], err = r.sharesOf(get(container, "resources")); err != nil {
			r.note("unchanged: %s, container %s, %v", r.object, text(container, "name"), err)
			return
		}
	}
	for i, container := range containers {
		for _, s := range shares[i] {
			r.convertShare(spec, container, s)
		}
	}
	if text(spec, "schedulerName") == "hami-scheduler" {
		remove(spec, "schedulerName")
		r.changed = true
		r.note("corrected: %s goes to the default scheduler", r.object)
	}
	for _, key := range keysOf(get(pod, "metadata", "annotations")) {
		if strings.HasPrefix(key, "hami.io/") || strings.HasPrefix(key, "nvidia.com/") && (strings.Contains(key, "use-gpu") || strings.HasSuffix(key, "/vgpu-mode")) {
			r.note("left as it is: the annotation %s of %s has no effect; a selector in the claim can choose chips", key, r.object)
		}
	}
}

// maxReference leaves room in a claim's name, which has up to 63 characters.
const maxReference = 50

func (r *rewriter) convertShare(spec, container *yaml.Node, s share) {
	r.changed = true
	resources := get(container, "resources")
	var comments []string
	for _, list := range []string{"limits", "requests"} {
		for _, key := range s.drop {
			comments = append(comments, remove(get(resources, list), key)...)
		}
	}
	if s.whole != "" {
		if get(resources, "limits") == nil {
			resources.Content = append(resources.Content, scalar("limits"), &yaml.Node{Kind: yaml.MappingNode})
		}
		if limits := get(resources, "limits"); get(limits, s.whole) == nil {
			limits.Content = append(limits.Content, scalar(s.whole), &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(s.count)})
		}
		r.note("corrected: %s gets whole chips, as %s", r.object, s.whole)
	}
	for _, list := range []string{"limits", "requests"} {
		if node := get(resources, list); node != nil && len(node.Content) == 0 {
			comments = append(remove(resources, list), comments...)
		}
	}
	commented := resources.Content
	if s.whole == "" {
		s.namespace = r.namespace
		name := text(container, "name")
		name = strings.TrimRight(name[:min(len(name), maxReference)], "-") + "-" + s.class
		for slices.ContainsFunc(items(spec, "resourceClaims"), func(other *yaml.Node) bool { return text(other, "name") == name }) {
			name += "x"
		}
		appendTo(spec, "resourceClaims", "name", name, "resourceClaimTemplateName", s.name())
		commented = []*yaml.Node{appendTo(resources, "claims", "name", name)}
		r.templates = append(r.templates, s.template)
		if s.warning != "" {
			r.note("larger: %s %s", r.object, s.warning)
		}
	}
	if len(commented) > 0 {
		commented[0].HeadComment = strings.TrimSpace(strings.Join(append(comments, commented[0].HeadComment), "\n"))
	}
}
