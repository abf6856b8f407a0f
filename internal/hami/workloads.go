package hami

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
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
	// refused says that the object has a pod that a note names.
	refused bool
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
				for _, key := range keysOf(node) {
					if containers := items(node, key, "containers"); len(containers) > 0 && containers[0].Kind == yaml.MappingNode {
						pods++
						r.convertPod(get(node, "metadata"), get(node, key))
					}
				}
			})
			r.noteLeftovers(object)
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
		walk(document, steady)
		if root := document.Content[0]; root.Style == yaml.FlowStyle && r.changed {
			walk(root, func(node *yaml.Node) { node.Style &^= yaml.FlowStyle })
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
func (r *rewriter) convertPod(metadata, spec *yaml.Node) {
	containers := slices.Concat(items(spec, "containers"), items(spec, "initContainers"))
	shares := make([][]share, len(containers))
	for i, container := range containers {
		var err error
		if shares[i], err = r.sharesOf(get(container, "resources")); err != nil {
			r.refused = true
			r.note("unchanged: %s, container %s, %v", r.object, text(container, "name"), err)
			return
		}
	}
	var made []share
	for i, container := range containers {
		// A claim lasts as long as its pod, so one that only starts it borrows another's.
		brief := i >= len(items(spec, "containers")) && text(container, "restartPolicy") != "Always"
		for _, s := range shares[i] {
			if lender, ok := find(made, s.fitsIn); ok && brief {
				s.claim = lender.claim
			}
			r.convertShare(spec, container, &s)
			made = append(made, s)
		}
	}
	if text(spec, "schedulerName") == "hami-scheduler" {
		remove(spec, "schedulerName")
		r.changed = true
		r.note("corrected: %s goes to the default scheduler", r.object)
	}
	for _, key := range keysOf(get(metadata, "annotations")) {
		if strings.HasPrefix(key, "hami.io/") || key == "huawei.com/vnpu-mode" || strings.HasPrefix(key, "nvidia.com/") && (strings.Contains(key, "use-gpu") || strings.HasSuffix(key, "/vgpu-mode")) {
			r.note("left as it is: the annotation %s of %s has no effect; a selector in the claim can choose chips", key, r.object)
		}
	}
}

var shareKey = regexp.MustCompile(`nvidia\.com/(gpu-?mem|gpucores)|huawei\.com/.*-(memory|core)$`)

// noteLeftovers names HAMi's resources outside containers, as in a quota.
func (r *rewriter) noteLeftovers(object *yaml.Node) {
	walk(object, func(node *yaml.Node) {
		if key, found := find(keysOf(node), shareKey.MatchString); found && !r.refused {
			r.note("unchanged: %s still has %s, which nothing will serve; `kubectl kerf claim` writes a claim for it", r.object, key)
		}
	})
	r.refused = false
}

// maxReference leaves room in a claim's name, which has up to 63 characters.
const maxReference = 50

func (r *rewriter) convertShare(spec, container *yaml.Node, s *share) {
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
		if s.claim == "" {
			r.addClaim(spec, text(container, "name"), s)
		}
		commented = []*yaml.Node{appendTo(resources, "claims", "name", s.claim)}
	}
	if s.warning != "" {
		r.note("take care: %s %s", r.object, s.warning)
	}
	if len(commented) > 0 {
		commented[0].HeadComment = strings.TrimSpace(strings.Join(append(comments, commented[0].HeadComment), "\n"))
	}
}

func (r *rewriter) addClaim(spec *yaml.Node, container string, s *share) {
	s.namespace, s.claim = r.namespace, strings.TrimRight(container[:min(len(container), maxReference)], "-")+"-"+s.class
	for slices.ContainsFunc(items(spec, "resourceClaims"), func(other *yaml.Node) bool { return text(other, "name") == s.claim }) {
		s.claim += "x"
	}
	appendTo(spec, "resourceClaims", "name", s.claim, "resourceClaimTemplateName", s.name())
	if r.templates = append(r.templates, s.template); s.class == "mig" {
		r.note("take care: the claims for GPU memory are for MIG partitions, which GPUs such as the T4 and the L4 do not have")
	}
}
