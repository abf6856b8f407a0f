package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// shelf is where a snapshot keeps one kind.
type shelf struct {
	resource Resource
	kind     metav1.TypeMeta
	decode   func(json.RawMessage) error
	objects  func() []runtime.Object
}

func newShelf[T any, P interface {
	*T
	runtime.Object
}](resource Resource, apiVersion, kind string, items *[]P) shelf {
	return shelf{
		resource: resource,
		kind:     metav1.TypeMeta{APIVersion: apiVersion, Kind: kind},
		decode: func(data json.RawMessage) error {
			object := P(new(T))
			err := json.Unmarshal(data, object)
			*items = append(*items, trim(object).(P))
			return err
		},
		objects: func() (objects []runtime.Object) {
			for _, item := range *items {
				item.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind))
				objects = append(objects, item)
			}
			return objects
		},
	}
}

func (s *Snapshot) shelves() []shelf {
	const resourceV1 = "resource.k8s.io/v1"
	return []shelf{
		newShelf(Slices, resourceV1, "ResourceSlice", &s.Slices),
		newShelf(Claims, resourceV1, "ResourceClaim", &s.Claims),
		newShelf(Classes, resourceV1, "DeviceClass", &s.Classes),
		newShelf(TaintRules, resourceV1, "DeviceTaintRule", &s.TaintRules),
		newShelf(Pods, "v1", "Pod", &s.Pods),
		newShelf(Nodes, "v1", "Node", &s.Nodes),
		newShelf(Budgets, "policy/v1", "PodDisruptionBudget", &s.Budgets),
	}
}

// List is a snapshot as a file: a List such as kubectl prints, with its gaps.
type List struct {
	metav1.TypeMeta `json:",inline"`
	Gaps            Gaps             `json:"missing,omitempty"`
	Items           []runtime.Object `json:"items"`
}

var fileKind = metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: "SnapshotList"}

// List returns the snapshot for saving.
func (s *Snapshot) List() List {
	list := List{TypeMeta: fileKind, Gaps: s.Gaps, Items: []runtime.Object{}}
	for _, shelf := range s.shelves() {
		list.Items = append(list.Items, shelf.objects()...)
	}
	return list
}

// Decode reads a saved snapshot, or any JSON or YAML that `kubectl get` prints.
// The latter does not say what was asked for, so a resource of which it has
// nothing is a gap, unless a cluster commonly has none.
func Decode(input io.Reader) (*Snapshot, error) {
	d := decoder{Snapshot: &Snapshot{}, seen: map[string]bool{}}
	d.shelves = d.Snapshot.shelves()
	documents := yaml.NewYAMLOrJSONDecoder(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), 4096)
	for {
		var document json.RawMessage
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && len(document) > 0 {
			err = d.add(document, metav1.TypeMeta{})
		}
		if err != nil {
			return nil, fmt.Errorf("%w; %s", err, howToSave)
		}
	}
	if d.complete {
		return d.Snapshot, nil
	}
	if len(d.seen) == 0 {
		return nil, errors.New("it has no object that the plugin reads; " + howToSave)
	}
	for _, shelf := range d.shelves {
		if len(shelf.objects()) == 0 && shelf.resource != TaintRules && shelf.resource != Budgets {
			d.Gaps = append(d.Gaps, Gap{Resource: shelf.resource})
		}
	}
	return d.Snapshot, nil
}

const howToSave = "give the output of `kubectl kerf snapshot`, or of `kubectl get resourceslices,resourceclaims,deviceclasses,devicetaintrules,pods,nodes,pdb -A -o yaml`"

type decoder struct {
	*Snapshot
	shelves []shelf
	// seen keeps an object that the file has twice from counting twice.
	seen     map[string]bool
	complete bool
}

// add takes an object or a list. The items of a typed list do not repeat their kind.
func (d *decoder) add(data json.RawMessage, implied metav1.TypeMeta) error {
	var header struct {
		metav1.TypeMeta
		Metadata struct{ Namespace, Name string }
		Missing  Gaps
		Items    []json.RawMessage
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return errors.New("it is not made of Kubernetes objects")
	}
	kind := cmp.Or(header.TypeMeta, implied)
	if item, isList := strings.CutSuffix(kind.Kind, "List"); isList {
		d.Gaps, d.complete = append(d.Gaps, header.Missing...), d.complete || kind == fileKind
		for _, data := range header.Items {
			if err := d.add(data, metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: item}); err != nil {
				return err
			}
		}
		return nil
	}
	name := kind.Kind + " " + strings.TrimPrefix(header.Metadata.Namespace+"/"+header.Metadata.Name, "/")
	for _, shelf := range d.shelves {
		if shelf.kind.Kind != kind.Kind || d.seen[name] {
			continue
		}
		if d.seen[name] = true; shelf.kind != kind {
			return fmt.Errorf("%s is of %q, not %s", name, kind.APIVersion, shelf.kind.APIVersion)
		}
		if err := shelf.decode(data); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
