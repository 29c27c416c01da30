package remote

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// objectOverhead is the memory of an object without views, with its name, its UID and its place in a map.
	objectOverhead = 320
	// usualIdentityBytes is how much of that is for the UID and the resourceVersion.
	usualIdentityBytes = 64
	// usualRemarkBytes is not charged, since most objects have the same remarks.
	usualRemarkBytes = 256
	// viewOverhead is the memory of a view without its text, with its place in the table of interned text.
	viewOverhead = 140
)

// object is what is held of one remote object. Its source.Object never changes, since observers point to it.
type object struct {
	source.Object
	views []heldView
	// dataBytes is the memory of the views. For an object that is OverBudget, it is what they would take.
	dataBytes int64
}

// keyOf returns a name in half the space.
func keyOf(name types.NamespacedName) string { return naming.Key(name.Namespace, name.Name) }

type objectMap map[string]*object

func (m objectMap) names() []types.NamespacedName {
	names := make([]types.NamespacedName, 0, len(m))
	for key := range m {
		names = append(names, naming.NameOf(key))
	}
	return names
}

type heldView struct {
	id source.ViewID
	source.View
	// bytes stays when the View is dropped for the budget.
	bytes int64
}

// newObject takes no more views once they are over maxBytes. Such an object is refused for its dataBytes.
func newObject(
	described source.Object, read *payload.Object, viewers []source.Viewer, job *share.Job, maxBytes int64,
) *object {
	// Most objects have one view. One allocation for both is less for the collector to visit.
	both := &struct {
		object
		first [1]heldView
	}{object: object{Object: described}}
	o := &both.object
	if o.Limit != source.WithinLimits || o.MayNotMatch {
		return o
	}
	if o.views = both.first[:]; len(viewers) != 1 {
		o.views = make([]heldView, len(viewers))
	}
	for i, viewer := range viewers {
		if o.dataBytes > maxBytes || i > 0 && !job.Yield(o.dataBytes) {
			break
		}
		view := viewer.View(read, job)
		// What is copied is also encoded into the mirror, and into its last version in the history.
		text := int64(len(view.Data.Text()) + len(view.Fields.Text()) + 3*len(view.Copied.Text()))
		text += 3 * int64(max(len(o.UID)+len(o.ResourceVersion)-usualIdentityBytes, 0))
		text += int64(max(len(view.Remarks().Unmatched)-usualRemarkBytes, 0))
		// The allocator rounds sizes up by as much as an eighth.
		o.views[i] = heldView{viewer.ViewID(), view, viewOverhead + text + text/8}
		o.dataBytes += o.views[i].bytes
	}
	return o
}

func (o *object) view(id source.ViewID) source.View {
	for _, held := range o.views {
		if held.id == id {
			return held.View
		}
	}
	return source.View{}
}

// keepViews drops the other views. If those are being replaced, they stay charged until the object is,
// since the mirrors keep that data until then.
func (o *object) keepViews(wanted func(source.ViewID) bool, beingReplaced bool) {
	o.views = slices.DeleteFunc(o.views, func(v heldView) bool {
		if !wanted(v.id) && (!beingReplaced || o.Limit == source.OverBudget) {
			o.dataBytes -= v.bytes
		}
		return !wanted(v.id)
	})
}

// overBudget returns the object without its data. One that has none keeps the Limit that says why.
func (o *object) overBudget() *object {
	if o.dataBytes == 0 {
		return o
	}
	without := &object{Object: o.Object, dataBytes: o.dataBytes}
	without.Limit = source.OverBudget
	for _, v := range o.views {
		without.views = append(without.views, heldView{id: v.id, bytes: v.bytes})
	}
	return without
}

// usage is the memory of a set of objects.
type usage struct {
	objects int64
	// data is held, and missing would be held if the budget allowed.
	data, missing int64
}

func usageOf(o *object) usage {
	switch {
	case o == nil:
		return usage{}
	case o.Limit == source.OverBudget:
		return usage{objects: 1, missing: o.dataBytes}
	default:
		return usage{objects: 1, data: o.dataBytes}
	}
}

// replace returns the usage with one object in place of another. Either may be nil.
func (u usage) replace(old, next *object) usage {
	less, more := usageOf(old), usageOf(next)
	return usage{
		u.objects - less.objects + more.objects, u.data - less.data + more.data, u.missing - less.missing + more.missing,
	}
}

// cached is what counts against Options.MaxCacheBytes.
func (u usage) cached() int64 { return u.objects*objectOverhead + u.data }
