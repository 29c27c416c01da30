package target

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/labels"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// claim is what one version of a mirror wants of its target. It is never changed.
type claim struct {
	key key
	Owner
	entry        *definition.Definition
	generation   int64
	spec         *v1alpha1.InputMirrorSpec
	data, fields payload.Payload
	// origin is empty for a merge.
	origin    string
	originUID types.UID
	depth     string
	// isVague is set for a stand-in whose source's name is not known.
	isVague bool
	mirror.Evidence
	// measure describes the content. It is zero if there is none that can be written.
	measure func() measure
}

func keyOf(m *v1alpha1.InputMirror) key {
	return key{scope{m.Namespace, m.Spec.Target.Kind}, m.Spec.Target.Name}
}

func ownerOf(m *v1alpha1.InputMirror) Owner {
	return Owner{m.Name, config.DeclarerOf(m.Namespace, labels.Set(m.Labels)).Name}
}

func newClaim(m *mirror.Object, entry *definition.Definition, evidence mirror.Evidence) *claim {
	c := &claim{
		key: keyOf(m.InputMirror), Owner: ownerOf(m.InputMirror), entry: entry, generation: m.Generation, spec: new(m.Spec),
		data: m.Data, fields: m.Fields, depth: m.Labels[v1alpha1.LabelDepth], Evidence: evidence,
	}
	if origin := m.Status.Origin; origin != nil {
		c.origin, c.originUID = origin.Cluster, origin.UID
	}
	return c.measured()
}

// measured completes a claim that is being made.
func (c *claim) measured() *claim {
	c.measure = sync.OnceValue(func() measure {
		if wanted, err := c.content(); err == nil && !c.data.IsZero() {
			return wanted.measure()
		}
		return measure{}
	})
	return c
}

func (c *claim) digest() string { return c.measure().Digest }

// withBytes takes from a record which fields are bytes. Last known fields do not say.
func (c *claim) withBytes(names []string) *claim {
	if c.IsCurrent || !c.fromFields() || len(names) == 0 {
		return c
	}
	known := *c
	known.ByteFields = strings.Join(names, " ")
	return known.measured()
}

func (c *claim) equals(other *claim) bool {
	return c.key == other.key && c.Owner == other.Owner && c.entry == other.entry && c.generation == other.generation &&
		c.data == other.data && c.fields == other.fields && c.origin == other.origin && c.originUID == other.originUID &&
		c.depth == other.depth && reflect.DeepEqual(&c.Evidence, &other.Evidence)
}

func (c *claim) retains() bool { return c.spec.Target.DeletionPolicy == v1alpha1.DeletionRetain }

func (c *claim) fromFields() bool { return c.spec.Target.From == v1alpha1.TargetFromFields }

func (c *claim) reads(cluster string) bool {
	return slices.ContainsFunc(c.spec.Clusters, func(ref v1alpha1.ClusterReference) bool { return ref.Name == cluster })
}

// secretType returns the type that a new object gets.
func (c *claim) secretType() string {
	if c.key.kind != v1alpha1.TargetSecret || c.spec.Target.Type != "" {
		return c.spec.Target.Type
	}
	if own := c.data.Value().At("type").Text(); !config.IsCredentialType(own) {
		return cmp.Or(own, string(corev1.SecretTypeOpaque))
	}
	return string(corev1.SecretTypeOpaque)
}

// suppliers returns the clusters that the data is from.
func (c *claim) suppliers() (clusters []string) {
	if c.spec.Merge == "" {
		return []string{c.origin}
	}
	for _, item := range c.data.Value().At("items").Children() {
		clusters = append(clusters, item.At("cluster").Text())
	}
	return slices.Compact(clusters)
}

// items returns the cluster, namespace and name of each item of a merge, joined by slashes.
func (c *claim) items() (names []string) {
	for _, item := range c.data.Value().At("items").Children() {
		metadata := item.At("object", "metadata")
		names = append(names, item.At("cluster").Text()+"/"+metadata.At("namespace").Text()+"/"+metadata.At("name").Text())
	}
	return names
}

func (c *claim) content() (wanted content, err error) {
	wanted = content{Text: map[string]string{}, Binary: map[string][]byte{}}
	add := func(name string, value []byte, mayBeText bool) {
		if c.key.kind == v1alpha1.TargetConfigMap && mayBeText && utf8.Valid(value) {
			wanted.Text[name] = string(value)
		} else {
			wanted.Binary[name] = value
		}
	}
	if c.fromFields() {
		for name, value := range c.fields.Value().Children() {
			add(string(name), c.bytesOf(string(name), value), true)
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

// bytesOf returns a field's string or bytes as they are, and anything else as JSON.
func (c *claim) bytesOf(name string, field payload.Value) []byte {
	switch {
	case field.Kind() != '"':
		return field
	case slices.Contains(strings.Fields(c.ByteFields), name):
		decoded, _ := base64.StdEncoding.DecodeString(field.Text()) // It was encoded from bytes.
		return decoded
	default:
		return []byte(field.Text())
	}
}
