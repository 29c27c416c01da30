package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
)

const (
	// DefinitionKind is the kind of a tenant's entry. Its APIVersion is that of a configuration.
	DefinitionKind = "MirrorDefinition"
	// MaxDefinitionBytes bounds the spec of one, as JSON.
	MaxDefinitionBytes = 16 << 10
)

// Definition is a MirrorDefinition.
type Definition struct {
	Name string
	// Entry has its name and namespace filled in, and the label that names the definition.
	Entry Mirror
}

// ParseDefinition checks one MirrorDefinition as the host serves it.
func ParseDefinition(text []byte) (*Definition, error) {
	r := manifestReader{maxBytes: DefaultMaxBytes, bytesLeft: DefaultMaxBytes}
	r.read(&File{Content: text})
	if len(r.errs) > 0 || len(r.definitions) != 1 {
		return nil, cmp.Or(errors.Join(r.errs...), errors.New("it is not a "+DefinitionKind))
	}
	return &r.definitions[0], nil
}

func (m *manifest) readDefinition(object map[string]*yaml.Node, at *field.Path) {
	metadata, spec := m.members(object["metadata"], at.Child("metadata")), at.Child("spec")
	d := Definition{Name: textOf(metadata["name"])}
	namespace := cmp.Or(textOf(metadata["namespace"]), m.namespace)
	errs := slices.Concat(
		checkConstant(at.Child("apiVersion"), textOf(object["apiVersion"]), APIVersion),
		checkRequired(at.Child("metadata", "name"), d.Name, func(name string) []string {
			return append(validation.IsDNS1123Subdomain(name), problemIf(len(name) > validation.LabelValueMaxLength,
				validation.MaxLenError(validation.LabelValueMaxLength))...)
		}),
	)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, key) {
			errs = append(errs, field.Forbidden(at.Child(key), "unknown field; the entry goes under spec"))
		}
	}
	errorsBefore := len(m.errs)
	if object["spec"] != nil {
		m.decode(object["spec"], reflect.ValueOf(&d.Entry).Elem(), spec)
	}
	if len(m.errs) == errorsBefore && !m.stopped { // A field that could not be read would be reported again.
		errs = append(errs, d.complete(namespace, spec)...)
	}
	for _, err := range errs {
		m.fail(err)
	}
	m.definitions = append(m.definitions, d)
}

// complete fills in what the definition leaves to its object, and checks the entry.
func (d *Definition) complete(namespace string, path *field.Path) (errs field.ErrorList) {
	entry := &d.Entry
	if entry.Namespace != "" && entry.Namespace != namespace {
		errs = append(errs, field.Forbidden(path.Child("namespace"),
			"a definition's mirrors are always in its own namespace"))
	}
	if entry.Metrics != nil {
		errs = append(errs, field.Forbidden(path.Child("metrics"), "is not for a MirrorDefinition"))
	}
	if text, _ := json.Marshal(entry); len(text) > MaxDefinitionBytes {
		errs = append(errs, field.TooLong(path, "", MaxDefinitionBytes))
	}
	entry.Name, entry.Namespace = cmp.Or(entry.Name, d.Name), namespace
	errs = slices.Concat(errs, checkMirror(entry, path), checkNames(entry, path),
		checkAll(entry.Clusters, func(i int, ref ClusterRef) field.ErrorList {
			return checkRequired(path.Child("clusters").Index(i), ref.Name, clusterNameProblems)
		}))
	if entry.Labels == nil {
		entry.Labels = map[string]string{}
	}
	entry.Labels[v1alpha1.LabelDeclaredBy] = d.Name
	return errs
}

// Declarer is the MirrorDefinition that an entry or a mirror comes from. It is zero for one of the platform.
type Declarer struct {
	// Tenant is its namespace, which is also that of its mirrors.
	Tenant, Name string
}

// DeclarerOf takes the namespace and labels of an entry or a mirror. Only ParseDefinition can set the label that says
// so: an entry can neither set nor copy one of the server's own.
func DeclarerOf(namespace string, own interface{ Get(key string) string }) Declarer {
	if name := own.Get(v1alpha1.LabelDeclaredBy); name != "" {
		return Declarer{namespace, name}
	}
	return Declarer{}
}

// IsTenant reports whether there is such a MirrorDefinition.
func (d Declarer) IsTenant() bool { return d.Name != "" }

// Unit names the MirrorDefinition as a unit, in messages and in the roster.
func (d Declarer) Unit() string { return DefinitionKind + " " + naming.Key(d.Tenant, d.Name) }

// Declarer returns that of the entry.
func (m *Mirror) Declarer() Declarer { return DeclarerOf(m.Namespace, labels.Set(m.Labels)) }

// DeclaredBy returns the name of the entry's MirrorDefinition, or "" for an entry of the platform.
func (m *Mirror) DeclaredBy() string { return m.Declarer().Name }

// Tenant returns the namespace of the entry's MirrorDefinition, or "" for an entry of the platform.
func (m *Mirror) Tenant() string { return m.Declarer().Tenant }
