package rbac

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

// Lookup finds the resources that a configuration reads from one cluster.
type Lookup struct {
	Inspector listwatch.Inspector
	// Tenants returns the host's namespaces that match a selector. It is nil if the host cannot be asked.
	Tenants func(labels.Selector) []string
	Warn    func(format string, args ...any)
}

// kindLookup is what is known of a kind on the cluster.
type kindLookup struct {
	resource listwatch.Resource
	guessed  bool
	// notServed leaves the kind's entries out. misspelled fails the command.
	notServed, misspelled error
}

// Needs returns what the entries and grants read from a cluster, and an error for each kind that is misspelled.
// Without a cluster it is for all of them, which may serve kinds that the Inspector's does not.
func (l Lookup) Needs(
	ctx context.Context, configuration *config.Configuration, declared *config.Cluster,
) (Needs, error) {
	needs := Needs{}
	lookups := map[source.Kind]kindLookup{}
	var errs []error
	for i := range configuration.Mirrors {
		entry := &configuration.Mirrors[i]
		for _, ref := range referencesTo(declared, entry) {
			query := definition.New(entry).QueryOn(ref)
			lookup, known := lookups[query.Kind]
			if !known {
				lookup = l.lookUp(ctx, query.Kind, declared == nil)
				lookups[query.Kind] = lookup
			}
			if lookup.misspelled != nil {
				errs = append(errs, fmt.Errorf("entry %s: %w", entry.ID(), lookup.misspelled))
			} else if declared == nil || l.canGrant(entry, query, lookup) {
				needs.Add(query, lookup.resource.GroupResource())
			}
		}
	}
	for _, grant := range configuration.Grants {
		errs = append(errs, l.addGrant(ctx, needs, definition.NewGrant(grant), declared))
	}
	return needs, errors.Join(errs...)
}

// referencesTo returns how an entry refers to a cluster, if it does. Without a cluster it is each way.
func referencesTo(declared *config.Cluster, entry *config.Mirror) (refs []config.ClusterRef) {
	for _, listed := range entry.Clusters {
		if declared == nil && listed.APIVersion != "" {
			refs = append(refs, listed)
		} else if declared != nil && listed.Name == declared.Name {
			return []config.ClusterRef{listed}
		}
	}
	switch {
	case declared == nil:
		return append(refs, config.ClusterRef{})
	case entry.ClusterSelector != nil && config.Selector(entry.ClusterSelector).Matches(labels.Set(declared.Labels)):
		return []config.ClusterRef{{Name: declared.Name}}
	default:
		return nil
	}
}

func (l Lookup) lookUp(ctx context.Context, kind source.Kind, isForAll bool) kindLookup {
	resource, err := l.Inspector.FindResource(ctx, kind)
	if err == nil {
		return kindLookup{resource: resource}
	}
	fault := cluster.Classify(err)
	refused := fault.Reason == v1alpha1.ReasonKindNotServed
	switch {
	case refused && (strings.Contains(fault.Cause, "did you mean") || missingFromBuiltInGroup(kind)):
		return kindLookup{misspelled: fault}
	case looksLikeResourceName(kind.Kind):
		return kindLookup{misspelled: fmt.Errorf(
			`%q is the name of a resource; write its kind, such as "Deployment" for "deployments"`, kind.Kind)}
	case isForAll && missingFromBuiltInGroup(kind):
		return kindLookup{misspelled: fmt.Errorf("%s is no kind of Kubernetes", kind.GroupKind)}
	case refused && !isForAll:
		return kindLookup{notServed: fault}
	}
	return kindLookup{resource: l.guess(kind.GroupKind, fault), guessed: true}
}

// guess names the resource of a kind as Kubernetes and its code generators do.
func (l Lookup) guess(kind schema.GroupKind, why error) listwatch.Resource {
	resource, singular := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	if endsInVowelAndY.MatchString(singular.Resource) {
		resource.Resource = singular.Resource + "s"
	} else if endsInHiss.MatchString(singular.Resource) {
		resource.Resource = singular.Resource + "es"
	}
	if len(scheme.Scheme.VersionsForGroupKind(kind)) == 0 {
		l.Warn("the resource of %s is assumed to be %q, as no cluster could say: %v", kind, resource.Resource, why)
	}
	return listwatch.Resource{GroupVersionResource: resource}
}

var endsInVowelAndY, endsInHiss = regexp.MustCompile(`[aeiou]y$`), regexp.MustCompile(`(x|z|ch|sh)$`)

// missingFromBuiltInGroup reports whether the group is one of Kubernetes' own, and no version of it has the kind.
func missingFromBuiltInGroup(kind source.Kind) bool {
	versions := scheme.Scheme.PrioritizedVersionsForGroup(kind.Group)
	hasKind := func(version schema.GroupVersion) bool { return scheme.Scheme.Recognizes(version.WithKind(kind.Kind)) }
	return len(versions) > 0 && !slices.ContainsFunc(versions, hasKind)
}

func looksLikeResourceName(kind string) bool {
	return kind == strings.ToLower(kind) && strings.HasSuffix(kind, "s") && !strings.HasSuffix(kind, "ss")
}

// canGrant warns of an entry that is left out, or whose grant may be too wide.
func (l Lookup) canGrant(entry *config.Mirror, query source.Query, lookup kindLookup) bool {
	if lookup.guessed {
		// A namespace that was left out by a slip would turn into a grant in every namespace.
		if query.Namespace == "" {
			l.Warn("entry %s has no source namespace, so %s is granted cluster-wide; check that the kind is cluster-scoped",
				entry.ID(), lookup.resource.Resource)
		}
		return true
	}
	err := cmp.Or(lookup.notServed, lookup.resource.CheckScope(query))
	if err != nil {
		l.Warn("entry %s is left out: %v", entry.ID(), err)
	}
	return err == nil
}
