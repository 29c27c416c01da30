package term

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/leader/roster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	// rosterTimeout is how long a cold start tries to read the roster before it carries on without.
	rosterTimeout       = 15 * time.Second
	rosterRetryInterval = 500 * time.Millisecond
)

// loadRoster returns empty contents if the roster cannot be read, or is not worth the wait. A replica with a current
// copy needs it only to tell which mirrors were those of a unit that it cannot read.
func (l *Leader) loadRoster(ctx context.Context, from *roster.Roster, isPartial bool) *roster.Contents {
	contents, timeout := &roster.Contents{}, rosterTimeout
	if !isPartial {
		declared, _ := l.options.Inputs.Latest()
		if !slices.ContainsFunc(declared.Units, func(unit plan.Unit) bool { return unit.Unknown }) {
			return contents
		}
		timeout = rosterRetryInterval
	}
	_ = wait.PollUntilContextTimeout(ctx, rosterRetryInterval, timeout, true, func(ctx context.Context) (bool, error) {
		loaded, err := from.Load(ctx)
		if err != nil {
			l.options.Roster.OnError(err)
			return apierrors.IsForbidden(err), nil
		}
		contents = loaded
		return true, nil
	})
	return contents
}

// inheritedPlan describes the copy, and the roster too if that may know more. Only the roster knows the units.
func (l *Leader) inheritedPlan(recorded plan.Inheritance, isPartial bool) *plan.Plan {
	from := plan.Inheritance{Definitions: map[string]plan.Provenance{}}
	if isPartial {
		from.Clusters = slices.Clone(recorded.Clusters)
		maps.Copy(from.Definitions, recorded.Definitions)
	}
	units := map[string]string{}
	for _, c := range recorded.Clusters {
		units[c.Name] = c.Unit
	}
	for object := range l.options.Clusters.Current().Objects(store.Selection{}, "") {
		c := store.Decode[v1alpha1.MirrorCluster](object)
		from.Clusters = append(from.Clusters,
			plan.InheritedCluster{Name: c.Name, Unit: units[c.Name], Labels: c.Labels, Spec: c.Spec})
	}
	for object := range inheritedMirrors(l.options.Mirrors.Current()) {
		digest := object.Label(v1alpha1.LabelDefinition)
		provenance, found := from.Definitions[digest]
		known := recorded.Definitions[digest]
		if !found {
			provenance = plan.Provenance{Unit: known.Unit, GrantedBy: known.GrantedBy}
		}
		namespace, _ := naming.SplitKey(object.Key())
		provenance.Declarer = config.DeclarerOf(namespace, object.Labels())
		// The mirrors of a partial copy are counted already, if the roster has their definition.
		if provenance.Declarer.IsTenant() && (!isPartial || known.Mirrors == 0) {
			provenance.Unit = provenance.Declarer.Unit()
			provenance.Count(&store.Decode[v1alpha1.InputMirror](object).Spec)
		}
		from.Definitions[digest] = provenance
	}
	return plan.Inherit(from)
}

// inheritedMirrors yields a mirror of each entry of the platform, and all those of tenants, which must be counted.
func inheritedMirrors(copied *store.Snapshot) iter.Seq[*store.Object] {
	return func(yield func(*store.Object) bool) {
		ofTenants := sets.New[store.Shape]()
		for shape, sample := range copied.Samples() {
			if config.DeclarerOf("", sample.Labels()).IsTenant() {
				ofTenants.Insert(shape)
			} else if !yield(sample.Object) {
				return
			}
		}
		for object := range copied.WithShapes(ofTenants) {
			if !yield(object) {
				return
			}
		}
	}
}
