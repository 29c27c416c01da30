package target

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// scope is the targets of one kind in one namespace, which is the unit of both RBAC and watches.
type scope struct {
	namespace string
	kind      v1alpha1.TargetKind
}

func (s scope) query() source.Query {
	return source.Query{
		Kind: source.NewKind("v1", string(s.kind)), Namespace: s.namespace, LabelSelector: v1alpha1.LabelTarget,
	}
}

// key names a target.
type key struct {
	scope
	name string
}

func (k key) String() string { return string(k.kind) + " " + k.name }

// content is the keys of a ConfigMap or Secret. A Secret has no Text.
type content struct {
	Text   map[string]string `json:"data"`
	Binary map[string][]byte `json:"binaryData"`
}

func decodeContent(kind string, text []byte) (c content, err error) {
	if kind != string(v1alpha1.TargetSecret) {
		err = json.Unmarshal(text, &c)
		return c, err
	}
	var secret struct {
		Data map[string][]byte `json:"data"`
	}
	err = json.Unmarshal(text, &secret)
	return content{Binary: secret.Data}, err
}

// emptyContent is the least that the host accepts in an object of this type.
func emptyContent(secretType string) content {
	return content{Binary: map[corev1.SecretType]map[string][]byte{
		corev1.SecretTypeTLS:              {corev1.TLSCertKey: {}, corev1.TLSPrivateKeyKey: {}},
		corev1.SecretTypeBasicAuth:        {corev1.BasicAuthUsernameKey: {}},
		corev1.SecretTypeSSHAuth:          {corev1.SSHAuthPrivateKey: []byte("-")},
		corev1.SecretTypeDockercfg:        {corev1.DockerConfigKey: []byte("{}")},
		corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey: []byte("{}")},
	}[corev1.SecretType(secretType)]}
}

func (c content) keys() []string {
	return slices.Concat(slices.Sorted(maps.Keys(c.Text)), slices.Sorted(maps.Keys(c.Binary)))
}

func (c content) size() (bytes int) {
	for _, value := range c.Text {
		bytes += len(value)
	}
	for _, value := range c.Binary {
		bytes += len(value)
	}
	return bytes
}

// measure is what is known of content without holding it.
type measure struct {
	Digest string
	// Bytes counts each key twice, since the host lists it again in managedFields.
	Bytes int
}

func (c content) measure() measure {
	m := measure{c.digest(), c.size()}
	for _, name := range c.keys() {
		m.Bytes += 2 * len(name)
	}
	return m
}

func (c content) digest() string {
	parts := [][]byte{binary.AppendUvarint(nil, uint64(len(c.Text)))}
	for i, name := range c.keys() {
		value := c.Binary[name]
		if i < len(c.Text) {
			value = payload.Bytes(c.Text[name])
		}
		parts = append(parts, binary.AppendUvarint(append([]byte(name), 0), uint64(len(value))), value)
	}
	return payload.Digest(parts...)
}

// header is all of a ConfigMap or Secret but its content.
type header struct {
	metav1.ObjectMeta `json:"metadata"`
	Type              string `json:"type,omitempty"`
	Immutable         *bool  `json:"immutable,omitempty"`
}

// withoutIdentity returns the header of a new object of the same name.
func (h *header) withoutIdentity() header {
	return header{Type: h.Type, ObjectMeta: metav1.ObjectMeta{
		Namespace: h.Namespace, Name: h.Name, Labels: h.Labels, Annotations: h.Annotations,
	}}
}

// object is a ConfigMap or a Secret.
type object struct {
	header
	content
}

// summary is what is held of an object on the host, so that the memory does not grow with its values.
type summary struct {
	header
	measure
	Keys []string
	// IsAbridged is set if only the version and HasRecord are kept, and Bytes is the size of the whole.
	IsAbridged bool `json:",omitempty"`
	HasRecord  bool `json:",omitempty"`
	// isGone is set if the object has been deleted at this version.
	isGone bool
}

func (o *object) summary() *summary {
	s := &summary{header: o.header, measure: o.measure(), Keys: o.keys()}
	s.ManagedFields = nil
	return s
}

// abridged returns a summary that may be kept, or nil for nil. Anyone can give an object the label of a target, with a
// megabyte of keys and annotations. So one with a long summary is read from the host whenever it is decided on.
func (s *summary) abridged(isClaimed bool) *summary {
	if s == nil {
		return nil
	}
	limit := 2 << 10
	if isClaimed {
		limit = 16 << 10
	}
	text, _ := json.Marshal(s) // Its types cannot fail.
	if len(text) <= limit {
		return s
	}
	short := &summary{IsAbridged: true, HasRecord: s.Annotations[v1alpha1.AnnotationTargetRecord] != "", isGone: s.isGone}
	short.UID, short.ResourceVersion, short.Bytes = s.UID, s.ResourceVersion, s.Bytes+len(text)
	return short
}

// summarizer is the source.Viewer whose Data is a summary.
type summarizer struct {
	kind      v1alpha1.TargetKind
	isClaimed func(key) bool
}

func (summarizer) ViewID() source.ViewID { return source.ViewID{} }

func (s summarizer) View(seen *payload.Object, _ *share.Job) source.View {
	// The host has validated the object, and a summary's types cannot fail.
	var o object
	_ = json.Unmarshal(seen.Value(), &o.header)
	o.content, _ = decodeContent(string(s.kind), seen.Value())
	text, _ := json.Marshal(o.summary().abridged(s.isClaimed(key{scope{seen.Namespace, s.kind}, seen.Name})))
	return source.View{Data: payload.New(text)}
}

// summaryOf returns nil if the object does not exist.
func summaryOf(observed *source.Observation) *summary {
	if observed.Source == nil {
		return nil
	}
	s := &summary{}
	_ = json.Unmarshal(payload.Bytes(observed.View.Data.Text()), s) // View wrote it.
	s.UID, s.ResourceVersion = observed.Source.UID, observed.Source.ResourceVersion
	return s
}
