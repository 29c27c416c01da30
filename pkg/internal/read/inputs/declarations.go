package inputs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	maxMessageBytes = 2048
	// declarationBytes is the memory of a definition that is not compiled, with its status and its place in the plan.
	declarationBytes = 1200
	// A spec of over keptSpecBytes is not kept, and is read from the host when it is to be compiled. A status of over
	// keptStatusBytes is not one that the server has written.
	keptSpecBytes, keptStatusBytes = 2 << 10, 8 << 10

	overAllowance = "the namespace's definitions would take more memory than its maxMirrors allows; " +
		"delete some, or shorten their expressions"
	overBudget = "the server has no memory for more definitions"
)

// declarations are the MirrorDefinitions of one namespace. They are for one goroutine.
type declarations struct {
	source    *tenantSource
	namespace string
	byName    map[string]*declaration
	// outdated has the names whose current generation has not been looked at. refused has those that did not fit,
	// with the memory that they would add.
	outdated sets.Set[string]
	refused  map[string]int64
	// maxBytes is 0 without a grant.
	maxBytes int64
	// compiled is charged for the Accepted definitions and the messages.
	compiled share.Charge
}

type declaration struct {
	*plan.Declaration
	// created is in RFC 3339, which sorts as text.
	created string
}

func (d *declaration) bytes() (bytes int64) {
	if d == nil {
		return 0
	}
	if d.Accepted != nil {
		bytes = d.Accepted.Bytes
	}
	if !d.IsOverQuota {
		bytes += int64(len(d.Invalid))
	}
	return bytes
}

// isInUse goes by the stored status too, so that a new process takes all that the last one did.
func (d *declaration) isInUse() bool {
	ready := meta.FindStatusCondition(d.Status.Load().Conditions, v1alpha1.ConditionReady)
	return d.Accepted != nil || d.IsUncompiled && ready != nil && ready.Message != overAllowance &&
		ready.Reason != configv1alpha1.ReasonNotGranted
}

// rank puts edits first, and then what has had mirrors.
func (d *declaration) rank() int {
	switch {
	case d.Accepted != nil:
		return 0
	case d.isInUse():
		return 1
	default:
		return 2
	}
}

func newDeclarations(s *tenantSource, namespace string) declarations {
	return declarations{
		source: s, namespace: namespace, byName: map[string]*declaration{}, outdated: sets.New[string](),
		refused: map[string]int64{}, compiled: share.Charge{Account: s.ledger.Account(share.Party(namespace))},
	}
}

func (all *declarations) hasWork() bool { return all.outdated.Len() > 0 }
func (all *declarations) isShort() bool { return len(all.refused) > 0 }

// setAllowance also takes up again what now fits.
func (all *declarations) setAllowance(bytes int64) {
	if (bytes == 0) != (all.maxBytes == 0) {
		all.outdated = sets.KeySet(all.byName).Union(all.outdated)
	}
	all.maxBytes = bytes
	var growth int64
	for name, wanted := range all.refused {
		if all.refusal(growth+wanted, all.byName[name]) != "" {
			break
		}
		growth += wanted
		all.outdated.Insert(name)
		delete(all.refused, name)
	}
}

// refusal is empty if the namespace may grow by that much. One that is in use has some more room, since its edit may
// hide something.
func (all *declarations) refusal(growth int64, before *declaration) string {
	held, limit := all.compiled.Held().Memory, all.maxBytes
	if before.isInUse() {
		limit += limit / 4
	}
	switch {
	case growth > 0 && held+growth > limit:
		return overAllowance
	case !all.source.ledger.Fits(growth, held):
		return overBudget
	default:
		return ""
	}
}

func (all *declarations) read(name string) source.Observation {
	return all.source.cache.Get(definitionsQuery, types.NamespacedName{Namespace: all.namespace, Name: name})
}

// note takes a new status at once, and leaves any other change for the next update.
func (all *declarations) note(names sets.Set[string]) {
	for name := range names {
		seen, known := all.read(name), all.byName[name]
		if known != nil && seen.Source != nil && seen.Source.UID == known.UID && seen.Source.Generation == known.Generation {
			known.Status.Store(statusOf(seen.View))
		} else {
			all.outdated.Insert(name)
		}
	}
}

// update compiles until the deadline, and returns the namespace as far as it is known then.
func (all *declarations) update(deadline time.Time) *plan.Tenant {
	var due []*declaration
	for name := range all.outdated {
		if d := all.register(name); d != nil && all.maxBytes > 0 {
			due = append(due, d)
		} else {
			all.outdated.Delete(name)
		}
	}
	slices.SortFunc(due, func(a, b *declaration) int {
		return cmp.Or(a.rank()-b.rank(), byAge(a, b))
	})
	for i, d := range due {
		if i > 0 && time.Now().After(deadline) || !all.compile(d) {
			break
		}
	}
	next := &plan.Tenant{Namespace: all.namespace}
	next.Bytes = all.compiled.Held().Memory + declarationBytes*int64(len(all.byName))
	for _, d := range slices.SortedFunc(maps.Values(all.byName), byAge) {
		next.Declarations = append(next.Declarations, d.Declaration)
	}
	return next
}

func byAge(a, b *declaration) int {
	return cmp.Or(strings.Compare(a.created, b.created), strings.Compare(a.Name, b.Name))
}

// register does what needs no compiling. It returns nil for a definition that has gone.
func (all *declarations) register(name string) *declaration {
	seen, known := all.read(name), all.byName[name]
	switch {
	case seen.Source == nil:
		all.set(name, nil)
	case known == nil || known.UID != seen.Source.UID || all.maxBytes == 0:
		next := all.declare(name, &seen)
		next.IsUncompiled = true
		all.set(name, next)
	}
	return all.byName[name]
}

func (all *declarations) set(name string, next *declaration) {
	all.compiled.Set(share.Usage{Memory: all.compiled.Held().Memory - all.byName[name].bytes() + next.bytes()})
	delete(all.refused, name)
	if all.byName[name] = next; next == nil {
		delete(all.byName, name)
	}
}

func (all *declarations) declare(name string, seen *source.Observation) *declaration {
	d := &plan.Declaration{
		Unit: config.Declarer{Tenant: all.namespace, Name: name}.Unit(), Name: name, UID: seen.Source.UID,
		Generation: seen.Source.Generation, Status: &atomic.Pointer[configv1alpha1.MirrorDefinitionStatus]{},
	}
	d.Status.Store(statusOf(seen.View))
	return &declaration{d, seen.View.Copied.Text()}
}

// compile reports false if the host does not answer.
func (all *declarations) compile(before *declaration) bool {
	seen := all.read(before.Name)
	if seen.Source == nil || seen.Source.UID != before.UID {
		return true // It stays outdated.
	}
	next, growth := all.declare(before.Name, &seen), int64(declarationBytes)
	next.Accepted = before.Accepted
	if before.Accepted != nil || all.refusal(growth, before) == "" {
		spec, isCurrent, err := all.specOf(&seen)
		if err != nil || !isCurrent {
			return err == nil
		}
		all.parse(spec, next)
		growth = next.bytes() - before.bytes()
	}
	refusal := all.refusal(growth, before)
	if refusal != "" {
		next.Accepted, next.Invalid, next.IsOverQuota = before.Accepted, refusal, true
	}
	if all.set(before.Name, next); refusal != "" {
		all.refused[before.Name] = growth
	}
	all.outdated.Delete(before.Name)
	return true
}

// specOf returns a View that has either the spec or a failure. isCurrent is false if the host is ahead of its watch.
func (all *declarations) specOf(seen *source.Observation) (spec source.View, isCurrent bool, err error) {
	if !seen.View.Fields.IsZero() || seen.View.Remarks().Failure != "" {
		return seen.View, true, nil
	}
	query := definitionsQuery
	query.Namespace, query.Name = seen.Name.Namespace, seen.Name.Name
	const timeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(all.source.lifetime, timeout)
	defer cancel()
	err = all.source.host.Read(ctx, query, func(object *payload.Object) {
		spec, isCurrent = specView(object), object.UID == seen.Source.UID && object.Generation == seen.Source.Generation
	})
	return spec, isCurrent, err
}

// parse has a lane of its own, so that a tenant whose expressions are stuck can still replace them.
func (all *declarations) parse(spec source.View, into *declaration) {
	job := all.source.processor.Start(all.source.lifetime, share.Party(all.namespace).Lane("definitions"))
	defer job.End()
	if into.Invalid = spec.Remarks().Failure; into.Invalid != "" {
		return
	}
	if parsed, err := config.ParseDefinition(payload.Bytes(spec.Fields.Text())); err != nil {
		into.Invalid = strings.Clone(text.Cut(err.Error(), maxMessageBytes))
	} else {
		into.Accepted = definition.New(&parsed.Entry)
	}
}

// definitionViewer keeps the status as Data, and the time of creation as Copied. It adds a specView if that is short,
// and will be compiled.
type definitionViewer struct{ isGranted func(namespace string) bool }

func (definitionViewer) ViewID() source.ViewID { return source.ViewID{} }

func (v definitionViewer) View(object *payload.Object, _ *share.Job) (view source.View) {
	if len(object.Value().At("spec")) <= keptSpecBytes && v.isGranted(object.Namespace) {
		view = specView(object)
	}
	if status := object.Value().At("status"); len(status) > 0 && len(status) <= keptStatusBytes {
		view.Data = payload.New(status)
	}
	view.Copied = payload.New(object.Value().At("metadata", "creationTimestamp"))
	return view
}

var declaredParts = payload.Compile(&v1alpha1.Projection{Include: []string{"/spec"}})

// specView has the text to compile as Fields, or else a failure.
func specView(object *payload.Object) source.View {
	var failure string
	switch {
	case object.TooNested:
		failure = fmt.Sprintf("it is nested more than %d deep", payload.MaxNesting)
	case object.HasHugeNumber:
		failure = "it has a number that does not fit a float64"
	case len(object.Value().At("spec")) > config.MaxDefinitionBytes:
		failure = fmt.Sprintf("spec is larger than %d bytes", config.MaxDefinitionBytes)
	default:
		spec, _ := declaredParts.Apply(object)
		return source.View{Fields: spec}
	}
	return source.View{}.With(source.Remarks{Failure: failure})
}

func statusOf(view source.View) *configv1alpha1.MirrorDefinitionStatus {
	status := &configv1alpha1.MirrorDefinitionStatus{}
	_ = json.Unmarshal(payload.Bytes(view.Data.Text()), status) // The host has validated it, if there is one.
	return status
}
