package roster

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	// writeInterval is the least time between two writes, of any shards.
	writeInterval = time.Second
	// compareInterval is the pause after a shard that turned out to be unchanged.
	compareInterval = 50 * time.Millisecond
	retryInterval   = 5 * time.Second
	// reloadInterval is how soon a roster that someone has deleted or edited is written again.
	reloadInterval = 5 * time.Minute
	// maxShardBytes is of the JSON, which usually compresses well. Each shard repeats the spec for each
	// cluster, so small ones would make the roster grow with the square of the fleet.
	maxShardBytes = 4 << 20
	// maxPackedBytes fits a ConfigMap.
	maxPackedBytes = 900 << 10
)

// Run keeps the roster equal to the store until ctx ends. If Load has not succeeded yet, Run goes on trying,
// and gives the result to onLoad. The changes of a cluster for which isDown holds are written first.
func (r *Roster) Run(ctx context.Context, isDown func(cluster string) bool, onLoad func(*Contents)) {
	reload := time.NewTicker(reloadInterval)
	defer reload.Stop()
	for needsLoad := r.shards == nil; ctx.Err() == nil; {
		pause, err := writeInterval, error(nil)
		if needsLoad {
			err = r.reload(ctx, onLoad)
		} else if s := r.nextChanged(isDown); s != nil {
			began := time.Now()
			pause, err = r.update(ctx, s)
			pause = max(pause, time.Since(began)) // It takes half a core at most.
		} else {
			select {
			case <-ctx.Done():
			case <-r.wake:
			case <-reload.C:
				needsLoad = true
			}
			continue
		}
		// A conflict only means that the last leader wrote once more.
		needsLoad = err != nil
		if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
			r.options.OnError(err)
			pause = retryInterval
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (r *Roster) reload(ctx context.Context, onFirstLoad func(*Contents)) error {
	if r.shards != nil {
		return r.load(ctx, nil)
	}
	contents, err := r.Load(ctx)
	if err == nil {
		onFirstLoad(contents)
	}
	return err
}

// nextChanged returns the shard that has waited longest, unless one has changes of a cluster that is down.
// Those cannot be learned again after a cold start.
func (r *Roster) nextChanged(isDown func(cluster string) bool) (next *shard) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.shards {
		if slices.ContainsFunc(s.changedClusters.UnsortedList(), isDown) {
			return s
		}
		if !s.changedSince.IsZero() && (next == nil || s.changedSince.Before(next.changedSince)) {
			next = s
		}
	}
	return next
}

// update writes a shard if it differs from the store, and returns how long to pause.
// Of one that is too large it writes only the end, as a new shard, so no record is missing at any time.
func (r *Roster) update(ctx context.Context, s *shard) (time.Duration, error) {
	r.mu.Lock()
	since, clusters := s.changedSince, s.changedClusters
	s.changedSince, s.changedClusters = time.Time{}, nil
	b := &builder{
		declarations: r.declarations, recorded: r.recorded, last: s.declarations, planned: r.planned,
		groups: map[string]*groupRecord{},
	}
	end, all := endOf(r.shards, slices.Index(r.shards, s)), r.clusters
	r.mu.Unlock()

	records, configMap := recordsBackward(s.from, end, all, r.mirrors.Current()), &corev1.ConfigMap{}
	var next *content
	var digest string
	for _, maxBytes := range []int{maxShardBytes, maxPackedBytes} {
		next = b.build(records, maxBytes)
		next.From = cmp.Or(next.From, s.from)
		s.declarations = next.declarations()
		text := toJSON(next)
		if digest = payload.Digest(text); digest == s.written {
			return compareInterval, nil
		}
		if pack(text, configMap); len(configMap.BinaryData[contentKey]) <= maxPackedBytes {
			break
		}
	}
	if next.From != s.from {
		s = r.split(s, next.From, since, clusters)
	}
	configMap.ObjectMeta = s.metadata
	configMap, err := r.write(ctx, configMap)
	if err != nil {
		return 0, fmt.Errorf("writing the roster: %w", err)
	}
	s.metadata, s.written, s.isEmpty = configMap.ObjectMeta, digest, len(next.Clusters)+len(next.Groups) == 0
	return writeInterval, nil
}

func (r *Roster) write(ctx context.Context, configMap *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	if configMap.ResourceVersion == "" {
		created, err := r.options.Client.Create(ctx, configMap, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(err) { // If it does, it has lost its label.
			return created, err
		}
	}
	return r.options.Client.Update(ctx, configMap, metav1.UpdateOptions{})
}

// split gives the keys of s from this one on to another shard, which it returns. The rest of s is still to be written.
func (r *Roster) split(s *shard, from string, changedSince time.Time, changedClusters sets.Set[string]) *shard {
	r.mu.Lock()
	defer r.mu.Unlock()
	changedMeanwhile := s.changedSince
	s.changedSince, s.changedClusters = changedSince, changedClusters.Union(s.changedClusters)
	// An empty shard can move, unless the one before it may still have leftovers in its range.
	var tail *shard
	for i := 1; i < len(r.shards) && tail == nil; i++ {
		if other := r.shards[i]; other.isEmpty && other.changedSince.IsZero() && r.shards[i-1].changedSince.IsZero() {
			tail = other
		}
	}
	if tail == nil {
		tail = &shard{metadata: r.newMetadata(r.shards)}
		r.shards = append(r.shards, tail)
	}
	tail.from, tail.changedSince = from, changedMeanwhile
	slices.SortStableFunc(r.shards, byFrom)
	return tail
}

func (c *content) declarations() map[string]declaration {
	byDigest := make(map[string]declaration, len(c.Groups))
	for _, group := range c.Groups {
		byDigest[group.Definition] = group.declaration
	}
	return byDigest
}

// record is a cluster or a mirror.
type record struct {
	key     string
	cluster *clusterRecord
	mirror  *store.Object
}

func recordsBackward(from, end string, clusters []clusterRecord, mirrors *store.Snapshot) iter.Seq[record] {
	return func(yield func(record) bool) {
		for object := range mirrors.Backward(from, end) {
			if !yield(record{key: object.Key(), mirror: object}) {
				return
			}
		}
		for i := range slices.Backward(clusters) {
			key := clusterPrefix + clusters[i].Name
			if from <= key && key < end && !yield(record{key: key, cluster: &clusters[i]}) {
				return
			}
		}
	}
}

// builder makes the content of one shard.
type builder struct {
	declarations, recorded, last map[string]declaration
	planned                      *plan.Plan
	groups                       map[string]*groupRecord
}

// build takes the records from the last to the first. It returns them all, or if they are too many a last part of
// them with its From set.
func (b *builder) build(backward iter.Seq[record], maxBytes int) *content {
	clear(b.groups)
	built, size := &content{}, 0
	var part []record // It leaves room to grow.
	for record := range backward {
		size += b.add(record, built)
		if size > maxBytes && len(part) > 0 {
			return b.rebuild(part)
		}
		if size <= maxBytes*3/4 || len(part) == 0 {
			part = append(part, record)
		}
	}
	return built
}

func (b *builder) rebuild(part []record) *content {
	clear(b.groups)
	built := &content{From: part[len(part)-1].key}
	for _, record := range part {
		b.add(record, built)
	}
	return built
}

// add returns how many bytes of JSON the record takes.
func (b *builder) add(r record, into *content) int {
	if r.cluster != nil {
		into.Clusters = append(into.Clusters, *r.cluster)
		return len(toJSON(r.cluster)) + len(",")
	}
	identity := store.Decode[struct {
		Spec struct {
			SourceResource struct {
				Namespace string `json:"namespace"`
				Name      string `json:"name"`
			} `json:"sourceResource"`
			Clusters jsontext.Value `json:"clusters"`
		} `json:"spec"`
	}](r.mirror).Spec
	digest, size := r.mirror.Label(v1alpha1.LabelDefinition), 0
	groupID := strings.Join([]string{digest, string(identity.Clusters)}, " ")
	group := b.groups[groupID]
	if group == nil {
		group = b.newGroup(digest, r.mirror)
		b.groups[groupID], into.Groups = group, append(into.Groups, group)
		size = len(toJSON(group)) + len(",")
	}
	keys := [2]string{r.key, naming.Key(identity.SourceResource.Namespace, identity.SourceResource.Name)}
	group.Mirrors = append(group.Mirrors, keys)
	return size + len(`["",""],`) + len(keys[0]) + len(toJSON(keys[1]))
}

// newGroup takes the labels from the configuration, since the mirror's own include those copied from its source.
func (b *builder) newGroup(digest string, first *store.Object) *groupRecord {
	sample := store.Decode[v1alpha1.InputMirror](first)
	declared, found := b.declarations[digest]
	if !found {
		declared, found = b.last[digest]
	}
	if !found {
		declared = b.recorded[digest]
	}
	if by := config.DeclarerOf(sample.Namespace, first.Labels()); by.IsTenant() {
		declared = b.tenantDeclaration(by, digest, declared)
	}
	group := &groupRecord{Definition: digest, declaration: declared, Spec: sample.Spec}
	group.Spec.SourceResource.Namespace, group.Spec.SourceResource.Name = "", ""
	if group.Spec.Target != nil {
		group.Spec.Target.Name = "" // It differs from one mirror to the next.
	}
	return group
}

// tenantDeclaration keeps what is recorded of a definition whose mirrors are only kept, since a grant is missing.
func (b *builder) tenantDeclaration(by config.Declarer, digest string, recorded declaration) declaration {
	outcome := b.planned.OutcomeOf(by.Tenant, by.Name)
	switch {
	case outcome != nil && outcome.InUse != nil && outcome.InUse.Digest == digest && !b.planned.Orphans.Has(digest):
		return declaration{outcome.Unit, outcome.InUse.Labels, outcome.GrantedBy}
	case recorded.Unit != "":
		return recorded
	default:
		return declaration{Unit: by.Unit(), Labels: map[string]string{v1alpha1.LabelDeclaredBy: by.Name}}
	}
}
