// Package definition compiles a unit of configuration, one file or one ConfigMap, into immutable definitions.
//
// A Definition is all that follows from one entry alone: the names of its mirrors, what it asks of a cluster,
// and the view that it takes of each source. Nothing here does any I/O.
package definition

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// mirrorOverhead is the memory of one mirror apart from its data and its entry's text: the encoded object, its place
	// in the indexes, and the history's room for one change of it.
	mirrorOverhead = 900
	// templateOverhead is what a mirror's JSON has beyond its entry's text.
	templateOverhead = 400
	// A Definition takes definitionOverhead, and bytesPerText for each byte of its entry: that is parsed into many
	// small strings and maps. A step of a projection's path is a map by itself.
	definitionOverhead, bytesPerText, bytesPerPathStep = 1000, 6, 400
)

// Unit is one accepted version of a file or a ConfigMap.
type Unit struct {
	Clusters    []config.Cluster
	Discovery   []config.Discovery
	Definitions []*Definition
	Grants      []*Grant
	// Size is that of the text, with its aliases written out.
	Size int64
	// Blank is set if the text has only comments.
	Blank bool
}

// Compile returns the unit, or all that is wrong with it. What it says of other units is left to the plan.
func Compile(files []config.File, maxBytes int64) (*Unit, error) {
	parsed, err := config.Parse(files, config.Options{MaxBytes: maxBytes, Alone: true})
	if err != nil {
		return nil, err
	}
	return NewUnit(parsed), nil
}

// NewUnit compiles what config.Parse has returned.
func NewUnit(parsed *config.Configuration) *Unit {
	unit := &Unit{
		Clusters: parsed.Clusters, Discovery: parsed.ClusterDiscovery, Size: parsed.Size, Blank: parsed.Documents == 0,
	}
	viewers := map[source.ViewID]*Viewer{}
	for _, entry := range parsed.Mirrors {
		// A copy of the entry, or one that outlives a reload would hold on to all the others.
		unit.Definitions = append(unit.Definitions, compile(&entry, viewers))
	}
	for _, grant := range parsed.Grants {
		unit.Grants = append(unit.Grants, NewGrant(grant))
	}
	return unit
}

// Definition is a compiled entry.
type Definition struct {
	*config.Mirror
	// Digest is the value of the definition label.
	Digest string
	Names  naming.Pattern
	// TargetNames is nil without a target.
	TargetNames *naming.Pattern
	Viewer      *Viewer
	// MirrorBytes estimates the memory of each mirror, apart from its data, and TemplateBytes what those of one
	// cluster share.
	MirrorBytes, TemplateBytes int64
	// Bytes estimates that of the Definition itself.
	Bytes int64

	sourceSelector  string
	clusterSelector labels.Selector
	// merged has the fields of an entry with merge, if there are any.
	merged *computer
}

// New compiles one entry that config.Parse has returned.
func New(entry *config.Mirror) *Definition { return compile(entry, map[source.ViewID]*Viewer{}) }

func compile(entry *config.Mirror, viewers map[source.ViewID]*Viewer) *Definition {
	spec := viewSpecOf(entry)
	id := idOf(spec)
	if viewers[id] == nil {
		viewers[id] = newViewer(id, spec)
	}
	d := &Definition{
		Mirror: entry, Digest: entry.Digest(), Names: entry.Pattern(), Viewer: viewers[id],
		sourceSelector: config.Selector(entry.SourceResource.Selector).String(),
	}
	if entry.Target != nil {
		d.TargetNames = new(entry.TargetPattern())
	}
	if entry.ClusterSelector != nil {
		d.clusterSelector = config.Selector(entry.ClusterSelector)
	}
	if entry.Merge != "" && len(entry.Fields) > 0 {
		d.merged = newComputer(&computedSpec{Fields: entry.Fields}, entry.FieldUse())
	}
	d.estimateMemory()
	return d
}

// estimateMemory counts text twice, for the history.
func (d *Definition) estimateMemory() {
	// These types cannot fail.
	text, _ := json.Marshal(d.Mirror)
	metadata, _ := json.Marshal([]map[string]string{d.Labels, d.Annotations})
	d.MirrorBytes, d.TemplateBytes = mirrorOverhead+2*int64(len(metadata)), 2*int64(templateOverhead+len(text))
	d.Bytes = definitionOverhead + bytesPerText*int64(len(text))
	if p := d.Projection; p != nil {
		d.Bytes += bytesPerPathStep * int64(strings.Count(strings.Join(slices.Concat(p.Include, p.Exclude), ""), "/"))
	}
	for _, c := range []*computer{d.Viewer.computer, d.merged} {
		d.Bytes += cmp.Or(c, &computer{}).bytes
	}
	// Mirrors share a template only if they are in the same state, and their sources have the same of these labels.
	if len(d.CopyLabels) > 4 || len(text) > 2<<10 {
		d.MirrorBytes += d.TemplateBytes
	} else if d.SelectsMany() {
		d.TemplateBytes <<= len(d.CopyLabels)
	}
}

// Party returns who pays for the definition.
func (d *Definition) Party() share.Party { return share.Party(d.Tenant()) }

// SelectsCluster reports whether the entry has a clusterSelector, and these labels match it.
func (d *Definition) SelectsCluster(clusterLabels map[string]string) bool {
	return d.clusterSelector != nil && d.clusterSelector.Matches(labels.Set(clusterLabels))
}

// SourceSelector returns the label selector of the sources, or "".
func (d *Definition) SourceSelector() string { return d.sourceSelector }

// QueryOn returns what the definition needs from a cluster.
func (d *Definition) QueryOn(cluster config.ClusterRef) source.Query {
	wanted := &d.SourceResource
	query := source.Query{
		Kind:          source.NewKind(d.APIVersionOn(cluster), wanted.Kind, wanted.AlternateVersions...),
		Namespace:     wanted.Namespace,
		Name:          wanted.Name,
		LabelSelector: d.sourceSelector,
		Tenant:        d.Tenant(),
		Expressions:   d.Viewer.expressions,
	}
	if query.Kind.IsMirror() && query.LabelSelector != "" {
		query.LabelSelector += "," + v1alpha1.SelectUnknown // Or a mirror that loses its data would seem to be deleted.
	}
	return query
}
