package target

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	recordVersion = 1
	// maxBinaryKeys keeps a record well within the 256 KiB that an object's annotations may take.
	maxBinaryKeys = 100
	// maxItemBytes does the same for the names of items.
	maxItemBytes = 48 << 10
)

// record is the value of v1alpha1.AnnotationTargetRecord. It is a stored format: add fields, and change none.
// Version is 0 for an object that has been handed over, and not yet written.
type record struct {
	Version int `json:"version"`
	// Object is the namespace and name, which tell a target from a copy of it.
	Object       string `json:"object"`
	Installation string `json:"installation,omitempty"`
	// DeclaredBy is the MirrorDefinition, or empty for the platform.
	DeclaredBy string `json:"declaredBy,omitempty"`
	Retain     bool   `json:"retain,omitempty"`
	// Content is the digest of what was last written.
	Content string `json:"content,omitempty"`
	// IsCut is set if hidden keys have been taken from it since.
	IsCut bool `json:"cut,omitempty"`
	// IsKept is set if it has outlived its source, and its entry has since hidden some of it.
	IsKept bool `json:"kept,omitempty"`
	// Source is a digest of which objects that came from, and Clusters are those that supplied any.
	Source   string   `json:"source,omitempty"`
	Clusters []string `json:"clusters,omitempty"`
	// Binary has the keys that are in the source's binaryData, or the fields that are bytes.
	Binary []string `json:"binary,omitempty"`
	// Projection is a digest of that, in place of more than maxBinaryKeys keys.
	Projection string `json:"projection,omitempty"`
	// Fields has a digest of the expression of each key.
	Fields map[string]string `json:"fields,omitempty"`
	// Labels and Annotations have the keys of the entry's, so that they can be told from those that others add.
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`

	// Some records lack all of the following. See completedFor.
	source.TargetOrigin
	Picked *picked `json:"picked,omitempty"`
	// Definition is the UID of the MirrorDefinition.
	Definition types.UID `json:"definition,omitempty"`
	// Units and ClusterSelector are those of plan.Copy.
	Units           []string `json:"units,omitempty"`
	ClusterSelector string   `json:"clusterSelector,omitempty"`
	// Type is the entry's target.type as it was last applied.
	Type string `json:"type,omitempty"`
	// Items is claim.items, for a merge of mirrors. It is left out if it would be over maxItemBytes.
	Items []string `json:"items,omitempty"`
}

// picked says which sources the content is from.
type picked struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Tests has a digest of each of mirror.Tests, which they all passed.
	Tests []string `json:"tests,omitempty"`
}

func (h *header) record() (r record) {
	err := json.Unmarshal([]byte(h.Annotations[v1alpha1.AnnotationTargetRecord]), &r)
	if r.Version <= recordVersion && (err != nil || r.Object != naming.Key(h.Namespace, h.Name)) {
		return record{}
	}
	return r
}

func (h header) withRecord(r record) header {
	r.Version, r.Object = recordVersion, naming.Key(h.Namespace, h.Name)
	text, _ := json.Marshal(r) // Its types cannot fail.
	h.Annotations = labels.Merge(h.Annotations, labels.Set{v1alpha1.AnnotationTargetRecord: string(text)})
	return h
}

// completedFor takes what the record does not say to be as the claim has it. A Secret was written with the type that
// was asked for then, and one that is handed over counts as having the type that is asked for now.
func (r record) completedFor(c *claim, secretType string) *record {
	if r.Picked == nil {
		r.Picked, r.ClusterSelector, r.Type = c.picked(), plan.ClusterSelectorID(c.entry), c.entry.Target.Type
		if r.Version > 0 && r.Type != "" {
			r.Type = secretType
		}
	}
	return &r
}

func (r *record) asCopy(k key) *plan.Copy {
	held := &plan.Copy{
		Kind: k.kind, DeclaredBy: r.DeclaredBy, UnitIDs: r.Units, Clusters: r.Clusters, ClusterSelector: r.ClusterSelector,
	}
	if r.DeclaredBy != "" {
		held.Tenant = k.namespace
	}
	if p := r.Picked; p != nil {
		held.Source = source.Query{Namespace: p.Namespace, Name: p.Name}
		held.Source.Kind.GroupKind = schema.GroupKind{Group: p.Group, Kind: p.Kind}
	}
	return held
}

// record describes the claim's content.
func (c *claim) record() record {
	next := record{
		Content: c.digest(), Source: c.source(), Clusters: c.suppliers(), Fields: c.expressions(), Picked: c.picked(),
		Binary: strings.Fields(c.ByteFields),
	}
	if c.depth != "" && c.spec.Merge != "" {
		if items := c.items(); len(strings.Join(items, "")) <= maxItemBytes {
			next.Items = items
		}
	}
	depth, _ := strconv.ParseUint(c.depth, 10, 8) // No label means 0.
	if next.Depth = uint8(depth); c.fromFields() {
		return next
	}
	next.Binary = nil
	for name := range c.data.Value().At("binaryData").Children() {
		if next.Binary = append(next.Binary, string(name)); len(next.Binary) > maxBinaryKeys {
			next.Binary, next.Projection = nil, c.projection()
			break
		}
	}
	return next
}

// shortDigest is part of the stored format.
func shortDigest(parts ...string) string {
	const length = 12
	text, _ := json.Marshal(parts) // Strings cannot fail.
	return payload.Digest(text)[:length]
}

func (c *claim) source() string {
	s := &c.spec.SourceResource
	return shortDigest(string(c.spec.Target.From), s.Kind, s.Namespace, s.Name)
}

func (c *claim) picked() *picked {
	s := &c.spec.SourceResource
	group := schema.FromAPIVersionAndKind(s.APIVersion, s.Kind).Group
	p := &picked{Group: group, Kind: s.Kind, Namespace: s.Namespace, Name: s.Name}
	for _, test := range mirror.Tests(&v1alpha1.SourceResource{Selector: c.entry.SourceSelector(), Filter: s.Filter}) {
		p.Tests = append(p.Tests, shortDigest(test))
	}
	return p
}

func (c *claim) pointers() []string {
	p := cmp.Or(c.spec.Projection, &v1alpha1.Projection{})
	return slices.Concat(p.Include, []string{""}, p.Exclude)
}

func (c *claim) projection() string { return shortDigest(c.pointers()...) }

func (c *claim) expressions() map[string]string {
	if !c.fromFields() {
		return nil
	}
	var seen []string // The fields of a merge see only what is projected.
	if c.spec.Projection != nil && c.spec.Merge != "" {
		seen = c.pointers()
	}
	digests := maps.Clone(c.spec.Fields)
	for name, expression := range digests {
		digests[name] = shortDigest(append([]string{expression}, seen...)...)
	}
	return digests
}

// hiddenKeys returns those that may have values which the entry would not give today, whatever its sources hold.
func (c *claim) hiddenKeys(keys []string, before *record) []string {
	now := c.picked()
	isNew := func(test string) bool { return !slices.Contains(before.Picked.Tests, test) }
	if before.Source != "" && before.Source != c.source() && !c.isVague || before.Picked.Group != now.Group ||
		slices.ContainsFunc(now.Tests, isNew) {
		return keys
	}
	if c.fromFields() {
		now := c.expressions()
		return slices.DeleteFunc(slices.Clone(keys), func(name string) bool {
			return before.Fields[name] == "" || before.Fields[name] == now[name]
		})
	}
	projection := c.entry.Viewer.Projection
	if c.spec.Projection == nil || before.Projection == c.projection() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(keys), func(name string) bool {
		isText := projection.Shows("data", name)
		switch {
		case before.Version == 0:
			return isText || projection.Shows("binaryData", name)
		case before.Projection != "":
			return isText && projection.Shows("binaryData", name)
		case slices.Contains(before.Binary, name):
			return projection.Shows("binaryData", name)
		default:
			return isText
		}
	})
}
