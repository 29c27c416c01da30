package target

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/mirror"
	"example.io/inputmirror/pkg/internal/payload"
)

// knowledge is how much a mirror knows of its source.
type knowledge int

const (
	// awaited is the moment until a cluster answers. Nothing is done in it.
	awaited knowledge = iota
	// outdated is a fault. Any data may be older than the target's.
	outdated
	current
	absent
)

// claim is what one version of a mirror wants of its target. It is never changed.
type claim struct {
	key key
	Owner
	generation   int64
	spec         *v1alpha1.InputMirrorSpec
	data, fields payload.Payload
	origin       string
	knowledge    knowledge
	// unheard are the clusters whose items a merge lacks.
	unheard []string
	// digest is that of the content, or "" if there is none that can be written.
	digest func() string
}

func keyOf(m *v1alpha1.InputMirror) key {
	return key{scope{m.Namespace, m.Spec.Target.Kind}, m.Spec.Target.Name}
}

func ownerOf(m *v1alpha1.InputMirror) Owner {
	return Owner{m.Name, m.Labels[v1alpha1.LabelDeclaredBy]}
}

func newClaim(outcome *mirror.Outcome) *claim {
	m := outcome.Object
	c := &claim{
		key: keyOf(m.InputMirror), Owner: ownerOf(m.InputMirror), generation: m.Generation, spec: new(m.Spec),
		data: m.Data, fields: m.Fields, knowledge: outdated, unheard: outcome.Unheard,
	}
	if m.Status.Origin != nil {
		c.origin = m.Status.Origin.Cluster
	}
	switch {
	case outcome.IsCurrent:
		c.knowledge = current
	case outcome.IsGone:
		c.knowledge = absent
	case outcome.Reason == v1alpha1.ReasonPending:
		c.knowledge = awaited
	}
	c.digest = sync.OnceValue(func() string {
		if wanted, err := c.content(); err == nil && !c.data.IsZero() {
			return wanted.digest()
		}
		return ""
	})
	return c
}

func (c *claim) equals(other *claim) bool {
	return c.key == other.key && c.Owner == other.Owner && c.generation == other.generation &&
		c.data == other.data && c.fields == other.fields && c.origin == other.origin &&
		c.knowledge == other.knowledge && slices.Equal(c.unheard, other.unheard)
}

func (c *claim) retains() bool { return c.spec.Target.DeletionPolicy == v1alpha1.DeletionRetain }

func (c *claim) fromFields() bool { return c.spec.Target.From == v1alpha1.TargetFromFields }

func (c *claim) content() (content, error) {
	wanted := content{Text: map[string]string{}, Binary: map[string][]byte{}}
	add := func(name string, value []byte, mayBeText bool) {
		if c.key.kind == v1alpha1.TargetConfigMap && mayBeText && utf8.Valid(value) {
			wanted.Text[name] = string(value)
		} else {
			wanted.Binary[name] = value
		}
	}
	if c.fromFields() {
		for name, value := range c.fields.Value().Children() {
			if value.Kind() == '"' {
				value = payload.Value(value.Text())
			}
			add(string(name), value, true)
		}
	} else {
		kind := c.spec.SourceResource.Kind
		shown, err := decodeContent(kind, c.data.Value())
		if err != nil {
			return wanted, fmt.Errorf("the source's data is not that of a %s", kind)
		}
		for name, value := range shown.Text {
			add(name, []byte(value), true)
		}
		for name, value := range shown.Binary {
			add(name, value, kind == string(v1alpha1.TargetSecret))
		}
	}
	if wanted.size() > corev1.MaxSecretSize {
		return wanted, fmt.Errorf("its values would be larger than %d bytes; project more narrowly", corev1.MaxSecretSize)
	}
	return wanted, nil
}

// record describes the claim's content. before is the target's, whose cluster stands while the content does.
func (c *claim) record(before *record) record {
	next := record{Content: c.digest(), Source: c.source(), Fields: c.expressions(), Clusters: []string{c.origin}}
	if !c.fromFields() {
		for name := range c.data.Value().At("binaryData").Children() {
			next.Binary = append(next.Binary, string(name))
		}
	}
	switch {
	case c.spec.Merge != "":
		next.Clusters = nil
		for _, item := range c.data.Value().At("items").Children() {
			next.Clusters = append(next.Clusters, item.At("cluster").Text())
		}
		next.Clusters = slices.Compact(next.Clusters)
	case before.Content == next.Content && slices.ContainsFunc(before.Clusters, c.reads):
		next.Clusters = before.Clusters
	}
	return next
}

func (c *claim) reads(cluster string) bool {
	return slices.ContainsFunc(c.spec.Clusters, func(ref v1alpha1.ClusterReference) bool { return ref.Name == cluster })
}

// lacksItemsOf reports whether a merge has not heard from a cluster that the target has something from.
func (c *claim) lacksItemsOf(before *record) bool {
	return slices.ContainsFunc(c.unheard, func(cluster string) bool {
		return before.Version == 0 || slices.Contains(before.Clusters, cluster)
	})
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

func (c *claim) expressions() map[string]string {
	if !c.fromFields() {
		return nil
	}
	var seen []string // The fields of a merge see only what is projected.
	if p := c.spec.Projection; p != nil && c.spec.Merge != "" {
		seen = slices.Concat(p.Include, []string{""}, p.Exclude)
	}
	digests := make(map[string]string, len(c.spec.Fields))
	for name, expression := range c.spec.Fields {
		digests[name] = shortDigest(append([]string{expression}, seen...)...)
	}
	return digests
}

// hiddenKeys returns those of a target that the claim's entry no longer shows. One that merely cannot get its new value
// is not among them.
func (c *claim) hiddenKeys(keys []string, before *record) []string {
	hidden := c.redefinedKeys(keys, before)
	if len(hidden) == 0 || c.knowledge != current || c.lacksItemsOf(before) {
		return hidden
	}
	wanted, _ := c.content()
	shown := sets.New(wanted.keys()...)
	return slices.DeleteFunc(slices.Clone(hidden), shown.Has)
}

// redefinedKeys returns those whose values the entry would not give today, whatever its source holds.
func (c *claim) redefinedKeys(keys []string, before *record) []string {
	isOtherSource := before.Source != "" && before.Source != c.source()
	if isOtherSource || len(before.Clusters) > 0 && !slices.ContainsFunc(before.Clusters, c.reads) {
		return keys
	}
	if c.fromFields() {
		now := c.expressions()
		return slices.DeleteFunc(slices.Clone(keys), func(name string) bool {
			return before.Fields[name] == "" || before.Fields[name] == now[name]
		})
	}
	projection := payload.Compile(c.spec.Projection)
	return slices.DeleteFunc(slices.Clone(keys), func(name string) bool {
		isBinary := slices.Contains(before.Binary, name)
		return !isBinary && projection.Shows("data", name) ||
			(isBinary || before.Version == 0) && projection.Shows("binaryData", name)
	})
}
