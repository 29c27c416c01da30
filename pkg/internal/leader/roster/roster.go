// Package roster keeps a list of the mirrors and clusters on the host, without any data.
//
// It is how a cold start knows the mirrors of a cluster that is down, or of a unit that is rejected, and so does
// not report them as deleted. The list is sorted by key and cut into ranges, each in a ConfigMap of its own.
package roster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/store"
)

// Label marks the ConfigMaps of a roster. Its value is Options.Name.
const Label = v1alpha1.GroupName + "/roster"

// Options say where a roster is.
type Options struct {
	// Client is for the server's own namespace.
	Client typedcorev1.ConfigMapInterface
	// Name begins the names of the ConfigMaps.
	Name string
	// OnError is told of each failure to read or write.
	OnError func(error)
}

func (o Options) selector() string { return Label + "=" + o.Name }

// Exists reports whether some leader has written a roster. It is false if the host cannot say.
func (o Options) Exists(ctx context.Context) bool {
	found, err := o.Client.List(ctx, metav1.ListOptions{LabelSelector: o.selector(), Limit: 1})
	return err == nil && len(found.Items) > 0
}

// Roster is the roster of one term. Load and Run are for one goroutine.
type Roster struct {
	options Options
	mirrors *store.Store
	wake    notify.Signal

	// mu guards the fields below, and those of each shard that say so.
	mu sync.Mutex
	// shards are sorted by from, and the first is from "". There are none until Load has succeeded.
	shards  []*shard
	planned *plan.Plan
	// declarations are the platform's, by digest. recorded has those that were loaded, for definitions
	// that the plan lacks.
	declarations, recorded map[string]declaration
	clusters               []clusterRecord
}

// shard is one ConfigMap.
type shard struct {
	metadata metav1.ObjectMeta
	from     string
	// written is the digest of the content on the host, and isEmpty is set if that has no record.
	written string
	isEmpty bool
	// declarations are those of its last content, by digest. A definition leaves the plan before its mirrors go.
	declarations map[string]declaration

	// The Roster's lock guards these. changedSince is zero while the shard is up to date.
	changedSince time.Time
	// changedClusters are those of the mirrors that have come or gone since then.
	changedClusters sets.Set[string]
}

// New returns a Roster of the mirrors in a store.
func New(options Options, mirrors *store.Store) *Roster {
	return &Roster{options: options, mirrors: mirrors, wake: notify.NewSignal()}
}

// Contents is what a roster holds.
type Contents struct {
	// Mirrors is by key.
	Mirrors map[string]mirror.Record
	plan.Inheritance
}

// Load reads the roster. A shard that cannot be decoded is reported, left out and later overwritten.
func (r *Roster) Load(ctx context.Context) (*Contents, error) {
	all := &Contents{Mirrors: map[string]mirror.Record{}}
	all.Definitions = map[string]plan.Provenance{}
	return all, r.load(ctx, all)
}

// load finds the shards. It adds their records to all, unless that is nil.
func (r *Roster) load(ctx context.Context, all *Contents) error {
	found, err := r.options.Client.List(ctx, metav1.ListOptions{LabelSelector: r.options.selector()})
	if err != nil {
		return fmt.Errorf("reading the roster: %w", err)
	}
	var shards []*shard
	contents := map[*shard]*content{}
	for i := range found.Items {
		s, decoded := r.decode(&found.Items[i])
		if shards = append(shards, s); all != nil {
			contents[s] = decoded
		}
	}
	if !slices.ContainsFunc(shards, func(s *shard) bool { return s.from == "" }) {
		shards = append(shards, &shard{metadata: r.newMetadata(shards)})
	}
	slices.SortStableFunc(shards, byFrom)

	recorded := map[string]declaration{}
	for i, s := range shards {
		s.changedSince = time.Now() // Comparing it with the store tells whether it really has.
		if decoded := contents[s]; decoded != nil {
			all.add(decoded, endOf(shards, i), recorded)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.Copy(recorded, r.recorded)
	r.shards, r.recorded = shards, recorded
	return nil
}

func (r *Roster) decode(configMap *corev1.ConfigMap) (*shard, *content) {
	s := &shard{metadata: configMap.ObjectMeta}
	decoded, text, err := unpack(configMap)
	if err == nil && slices.Contains(decoded.Groups, nil) {
		err = errors.New("it has an empty group")
	}
	if err != nil {
		r.options.OnError(fmt.Errorf("the roster's ConfigMap %s cannot be read: %w", configMap.Name, err))
		s.from = lastKey // Its range is empty, so it is overwritten with nothing.
		return s, nil
	}
	s.from, s.written, s.isEmpty = decoded.From, payload.Digest(text), len(decoded.Clusters)+len(decoded.Groups) == 0
	return s, decoded
}

func (c *Contents) add(decoded *content, end string, recorded map[string]declaration) {
	for _, record := range decoded.Clusters {
		if clusterPrefix+record.Name < end {
			c.Clusters = append(c.Clusters, plan.InheritedCluster(record))
		}
	}
	for _, group := range decoded.Groups {
		template := &mirror.Template{Digest: group.Definition, Labels: group.Labels, Spec: group.Spec}
		inRange := slices.DeleteFunc(group.Mirrors, func(keys [2]string) bool { return keys[0] >= end })
		if len(inRange) == 0 {
			continue
		}
		from := c.Definitions[group.Definition]
		from.Unit, from.GrantedBy = group.Unit, group.GrantedBy
		for _, keys := range inRange {
			source := naming.NameOf(keys[1])
			c.Mirrors[keys[0]] = mirror.Record{Template: template, Source: source}
			namespace, _ := naming.SplitKey(keys[0])
			if from.Declarer = config.DeclarerOf(namespace, labels.Set(group.Labels)); from.Declarer.IsTenant() {
				from.Count(&group.Spec)
			}
		}
		c.Definitions[group.Definition], recorded[group.Definition] = from, group.declaration
	}
}

// lastKey sorts after every key.
const lastKey = "\x7f"

func byFrom(a, b *shard) int { return strings.Compare(a.from, b.from) }

func endOf(shards []*shard, i int) string {
	if i+1 < len(shards) {
		return shards[i+1].from
	}
	return lastKey
}

func (r *Roster) newMetadata(taken []*shard) metav1.ObjectMeta {
	for number := 0; ; number++ {
		name := fmt.Sprintf("%s-roster-%d", r.options.Name, number)
		if !slices.ContainsFunc(taken, func(s *shard) bool { return s.metadata.Name == name }) {
			return metav1.ObjectMeta{Name: name, Labels: map[string]string{Label: r.options.Name}}
		}
	}
}

// Planned notes which unit declares each definition and cluster.
func (r *Roster) Planned(p *plan.Plan) {
	r.mu.Lock()
	isSamePlatform := r.planned != nil && r.planned.Platform == p.Platform
	if isSamePlatform {
		r.planned = p // The controller reports each mirror that a tenant's change touches.
	}
	r.mu.Unlock()
	if isSamePlatform {
		return
	}
	declarations := map[string]declaration{}
	for unit, definitions := range p.Definitions {
		for _, d := range definitions {
			declarations[d.Digest] = declaration{Unit: unit, Labels: d.Labels}
		}
	}
	var clusters []clusterRecord
	for _, name := range slices.Sorted(maps.Keys(p.Clusters)) {
		if c := p.Clusters[name]; c.DeclaredBy != "" {
			clusters = append(clusters, clusterRecord{name, c.Unit, c.Labels, c.Spec()})
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	unitsChanged := r.planned == nil || !slices.Equal(r.planned.Units, p.Units)
	clustersChanged := !reflect.DeepEqual(r.clusters, clusters)
	r.planned, r.declarations, r.clusters = p, declarations, clusters
	for _, s := range r.shards {
		if unitsChanged || clustersChanged && (s.from == "" || strings.HasPrefix(s.from, clusterPrefix)) {
			r.markChanged(s)
		}
	}
}

// Changed says that a mirror of this cluster has come, gone or been redefined.
func (r *Roster) Changed(key, cluster string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := sort.Search(len(r.shards), func(i int) bool { return r.shards[i].from > key })
	if next == 0 {
		return // Nothing is loaded yet, and Load marks every shard.
	}
	s := r.shards[next-1]
	r.markChanged(s)
	if s.changedClusters == nil {
		s.changedClusters = sets.New[string]()
	}
	s.changedClusters.Insert(cluster)
}

func (r *Roster) markChanged(s *shard) {
	if s.changedSince.IsZero() {
		s.changedSince = time.Now()
	}
	r.wake.Send()
}
