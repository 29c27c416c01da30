package definition

import (
	"encoding/json"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/labelset"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/expression"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// viewSpec is every field of an entry that decides what is kept of a source.
// A change to one of them needs a new list.
type viewSpec struct {
	Projection                  *v1alpha1.Projection
	IsSecret                    bool
	CopyLabels, CopyAnnotations []string
	// Entry keeps copied annotations from being shared. They can be large, and each mirror holds them again.
	Entry    string
	Computed *computedSpec
}

// computedSpec is the part of a viewSpec that runs on each source.
type computedSpec struct {
	Filter      string
	HealthCheck *v1alpha1.HealthCheck
	Fields      map[string]string
}

func viewSpecOf(entry *config.Mirror) viewSpec {
	spec := viewSpec{
		Projection: entry.Projection, IsSecret: entry.ReadsSecrets(),
		CopyLabels: entry.CopyLabels, CopyAnnotations: entry.CopyAnnotations,
	}
	if len(entry.CopyAnnotations) > 0 {
		spec.Entry = entry.ID()
	}
	computed := computedSpec{entry.SourceResource.Filter, entry.HealthCheck, entry.Fields}
	if entry.Merge != "" {
		computed.Fields = nil
	}
	if computed.Filter != "" || computed.HealthCheck != nil || len(computed.Fields) > 0 {
		spec.Computed = new(computed)
	}
	return spec
}

func idOf[T any](spec T) source.ViewID {
	text, _ := json.Marshal(spec) // Its types cannot fail.
	return source.ViewID(payload.New(text))
}

// Viewer is a definition's source.Viewer.
type Viewer struct {
	*payload.Projection
	id   source.ViewID
	spec viewSpec
	// computer is nil if nothing runs on each source, and expressions is zero unless some CEL does.
	computer    *computer
	expressions source.ViewID
	// cluster is that variable, if an expression uses it.
	cluster payload.Value
}

func newViewer(id source.ViewID, spec viewSpec) *Viewer {
	compile := payload.Compile
	if spec.IsSecret {
		compile = payload.CompileForSecret
	}
	v := &Viewer{Projection: compile(spec.Projection), id: id, spec: spec}
	if computed := spec.Computed; computed != nil {
		v.computer = newComputer(computed, expression.Field)
		if v.computer.filter != nil || v.computer.health != nil || v.computer.fields != nil {
			v.expressions = idOf(computed)
		}
	}
	return v
}

// On returns the Viewer for one cluster. It is the same one unless an expression uses the cluster.
func (v *Viewer) On(cluster string, labels map[string]string) *Viewer {
	if v.computer == nil || !v.computer.usesCluster {
		return v
	}
	bound := *v
	bound.cluster, _ = json.Marshal(struct {
		Labels map[string]string `json:"labels"`
		Name   string            `json:"name"`
	}{labelset.Known(labels), cluster})
	bound.id = source.ViewID(payload.New(append([]byte(payload.Payload(v.id).Text()), bound.cluster...)))
	return &bound
}

// ViewID implements source.Viewer.
func (v *Viewer) ViewID() source.ViewID { return v.id }

// View implements source.Viewer.
func (v *Viewer) View(object *payload.Object, job *share.Job) source.View {
	var view source.View
	var remarks source.Remarks
	var missing string
	view.Data, missing = v.Apply(object)
	if v.computer != nil {
		run := expression.OnSource(object.Value(), v.cluster, job)
		view.Fields, remarks = v.computer.compute(object.Value(), run, missing != "")
	}
	if origin, isTarget := source.TargetOriginOf(object); isTarget {
		remarks.WrittenBy = origin.Entry
	}
	switch {
	case remarks.IsFiltered || remarks.Failure != "":
		return source.View{}.With(remarks)
	case missing != "":
		return source.View{}.With(source.Remarks{Missing: missing, WrittenBy: remarks.WrittenBy})
	}
	for _, at := range v.Unmatched(object) {
		remarks.Unmatched += v.spec.Projection.Include[at] + "\n"
	}
	view = view.With(remarks)
	if len(v.spec.CopyLabels)+len(v.spec.CopyAnnotations) > 0 {
		text := object.AppendLabels(append(make([]byte, 0, 128), `{"l":`...), v.spec.CopyLabels)
		view.Copied = payload.New(append(object.AppendAnnotations(append(text, `,"a":`...), v.spec.CopyAnnotations), '}'))
	}
	return view
}

// Copied is the labels and annotations of a source that show on its mirror.
type Copied struct {
	Labels      map[string]string `json:"l,omitempty"`
	Annotations map[string]string `json:"a,omitempty"`
}

// CopiedOf decodes view.Copied, which is held as text because maps take many times the memory.
func CopiedOf(view source.View) (copied Copied) {
	if !view.Copied.IsZero() {
		_ = json.Unmarshal(payload.Bytes(view.Copied.Text()), &copied) // View wrote it.
	}
	return copied
}
