package definition

import (
	"encoding/json"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/config"
	"example.io/inputmirror/pkg/internal/payload"
	"example.io/inputmirror/pkg/internal/source"
)

// viewSpec is every field of an entry that decides what is kept of a source.
// A change to one of them needs a new list.
type viewSpec struct {
	Projection                  *v1alpha1.Projection
	IsSecret                    bool
	CopyLabels, CopyAnnotations []string
	// Entry keeps copied annotations from being shared. They can be large, and each mirror holds them again.
	Entry string
}

func viewSpecOf(entry *config.Mirror) viewSpec {
	spec := viewSpec{entry.Projection, entry.ReadsSecrets(), entry.CopyLabels, entry.CopyAnnotations, ""}
	if len(entry.CopyAnnotations) > 0 {
		spec.Entry = entry.ID()
	}
	return spec
}

func viewIDOf(entry *config.Mirror) source.ViewID {
	text, _ := json.Marshal(viewSpecOf(entry)) // Its types cannot fail.
	return source.ViewID(payload.New(text))
}

// Viewer is a definition's source.Viewer.
type Viewer struct {
	*payload.Projection
	id   source.ViewID
	spec viewSpec
}

func newViewer(id source.ViewID, entry *config.Mirror) *Viewer {
	spec := viewSpecOf(entry)
	if spec.IsSecret {
		return &Viewer{payload.CompileForSecret(spec.Projection), id, spec}
	}
	return &Viewer{payload.Compile(spec.Projection), id, spec}
}

// ViewID implements source.Viewer.
func (v *Viewer) ViewID() source.ViewID { return v.id }

// View implements source.Viewer.
func (v *Viewer) View(object *payload.Object) source.View {
	var view source.View
	view.Data, view.Missing = v.Apply(object)
	if view.Missing != "" {
		return view
	}
	const nothingCopied = `{"l":{},"a":{}}`
	text := object.AppendLabels(append(make([]byte, 0, 128), `{"l":`...), v.spec.CopyLabels)
	text = append(object.AppendAnnotations(append(text, `,"a":`...), v.spec.CopyAnnotations), '}')
	if string(text) != nothingCopied {
		view.Copied = payload.New(text)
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

// Pick returns the keys that lookup finds, with their values.
func Pick(keys []string, lookup func(key string) (string, bool)) (picked map[string]string) {
	for _, key := range keys {
		value, found := lookup(key)
		if !found {
			continue
		}
		if picked == nil {
			picked = map[string]string{}
		}
		picked[key] = value
	}
	return picked
}
