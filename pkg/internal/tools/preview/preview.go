// Package preview runs the server's own controller on objects from files.
package preview

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/leader/controller"
	"example.io/inputmirror/pkg/internal/leader/status"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/remote"
	"example.io/inputmirror/pkg/internal/store"
)

// Mirrors returns each mirror as JSON. A cluster without sources has no objects.
func Mirrors(ctx context.Context, in *plan.Input, sources Sources) (mirrors [][]byte, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	objects, files := store.New(0), &fileFleet{input: in, sources: sources}
	report := reporter{status.New(objects, store.New(0), files, func(plan.Unit, string) {})}
	c := controller.New(objects, files, report, controller.Options{
		MaxMergedBytes: remote.DefaultOptions.MaxObjectBytes, Limits: plan.Limits{MaxBytes: math.MaxInt64},
		Start: controller.Start{Merges: time.Hour}, Ledger: share.NewLedger(math.MaxInt64),
	})
	go c.Run(ctx, files, plan.Inherit(plan.Inheritance{}), 1)
	select {
	case <-c.Opened():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	opening := `{"apiVersion":"` + v1alpha1.SchemeGroupVersion.String() + `","kind":"InputMirror",`
	for object := range objects.Current().Objects(store.Selection{}, "") {
		mirrors = append(mirrors, object.AppendMembers([]byte(opening), object.Version()))
	}
	return mirrors, nil
}

type reporter struct{ *status.Status }

func (reporter) Listed(_, _ string) {}

// fileFleet is the controller's Inputs and Fleet. Nothing in it changes after Prepare.
type fileFleet struct {
	input   *plan.Input
	sources Sources
	seen    map[*plan.Step]map[types.NamespacedName]source.Observation
}

func (f *fileFleet) Latest() (*plan.Input, <-chan struct{}) { return f.input, nil }

func (f *fileFleet) Prepare(_ context.Context, p *plan.Plan) {
	f.seen = map[*plan.Step]map[types.NamespacedName]source.Observation{}
	for cluster, steps := range p.Steps {
		for _, step := range steps {
			f.seen[step] = observe(step, f.sources[cluster])
		}
	}
}

func observe(step *plan.Step, objects []object) map[types.NamespacedName]source.Observation {
	seen, query := map[types.NamespacedName]source.Observation{}, step.Query
	selector := config.Selector(step.Group.SourceResource.Selector)
	for _, o := range objects {
		name := o.NamespacedName
		if name.Namespace == "" && query.Namespace != source.AllNamespaces {
			name.Namespace = query.Namespace // Manifests often leave it to kubectl.
		}
		if o.Kind == query.Kind.Kind && slices.Contains(query.Kind.APIVersions(), o.APIVersion) &&
			query.Covers(name) && selector.Matches(o.Labels()) {
			state := source.State{APIVersion: o.APIVersion}
			described, view := source.NewObject(query.Kind, o.Object), step.Viewer.View(o.Object, nil)
			seen[name] = source.Observed(state, name, &described, view)
		}
	}
	return seen
}

func (f *fileFleet) State(step *plan.Step) source.State {
	return source.State{APIVersion: step.Query.Kind.APIVersions()[0]}
}

func (f *fileFleet) Observe(step *plan.Step, name types.NamespacedName) source.Observation {
	if observation, found := f.seen[step][name]; found {
		return observation
	}
	return source.Observation{State: f.State(step)}
}

func (f *fileFleet) Names(step *plan.Step) []types.NamespacedName {
	return slices.Collect(maps.Keys(f.seen[step]))
}

func (f *fileFleet) List(step *plan.Step, only ...types.NamespacedName) (found []source.Observation, _ source.State) {
	if only == nil {
		only = f.Names(step)
	}
	for _, name := range only {
		if observation, exists := f.seen[step][name]; exists {
			found = append(found, observation)
		}
	}
	return found, f.State(step)
}

func (*fileFleet) Release(*plan.Plan) {}
func (*fileFleet) Status(string) (source.Health, source.Usage) {
	return source.Health{}, source.Usage{}
}
