package registry

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/store"
)

// podStorage is the storage.Interface that the upstream suites drive. Writes go straight to the store,
// as the controller's do, and every read goes through a REST.
type podStorage struct {
	storage.Interface // The suites that are run call nothing else.
	rest              *REST
	writing           sync.Mutex // guards writes to the store, which allows one writer
}

// podSpec gives the internal PodSpec the member name that a field selector uses.
type podSpec struct {
	example.PodSpec
	SelectableNodeName string `json:"nodeName"`
}

func newPodStorage() *podStorage {
	objects := store.New(1 << 20)
	objects.Advance(1)
	return &podStorage{rest: New(&Kind{
		Resource: "pods", gvk: schema.GroupVersionKind{Group: "example", Version: "v1", Kind: "Pod"},
		newObject: func() apiObject { return &example.Pod{} },
	}, objects, &openGate{})}
}

func storeKey(key string) string { return strings.Trim(strings.TrimPrefix(key, "/pods"), "/") }

func decodePod(text []byte, into *example.Pod) error {
	var pod struct {
		Metadata metav1.ObjectMeta
		Spec     example.PodSpec
		Status   example.PodStatus
	}
	err := json.Unmarshal(text, &pod)
	*into = example.Pod{ObjectMeta: pod.Metadata, Spec: pod.Spec, Status: pod.Status}
	return err
}

func (s *podStorage) Versioner() storage.Versioner { return storage.APIObjectVersioner{} }

func (s *podStorage) GetCurrentResourceVersion(context.Context) (uint64, error) {
	return s.rest.store.Version(), nil
}

func (s *podStorage) Get(ctx context.Context, key string, options storage.GetOptions, out runtime.Object) error {
	namespace, name := naming.SplitKey(storeKey(key))
	found, err := s.rest.Get(request.WithNamespace(ctx, namespace), name,
		&metav1.GetOptions{ResourceVersion: options.ResourceVersion})
	switch {
	case apierrors.IsNotFound(err) && options.IgnoreNotFound:
		return runtime.SetZeroValue(out)
	case apierrors.IsNotFound(err):
		return storage.NewKeyNotFoundError(key, 0)
	case err != nil:
		return err
	}
	return decodePod(found.(*item).appendJSON(nil), out.(*example.Pod))
}

func (s *podStorage) Create(ctx context.Context, key string, object, out runtime.Object, _ uint64) error {
	replace := func(runtime.Object, storage.ResponseMeta) (runtime.Object, *uint64, error) {
		return object, nil, nil
	}
	return s.GuaranteedUpdate(ctx, key, out, true, nil, replace, nil)
}

func (s *podStorage) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	_ *storage.Preconditions, update storage.UpdateFunc, _ runtime.Object,
) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	current := &example.Pod{}
	if err := s.Get(ctx, key, storage.GetOptions{IgnoreNotFound: ignoreNotFound}, current); err != nil {
		return err
	}
	updated, _, err := update(current, storage.ResponseMeta{})
	if err != nil {
		return err
	}
	pod := updated.(*example.Pod).DeepCopy()
	pod.ResourceVersion = ""
	s.rest.store.Set(
		storeKey(key),
		store.NewObject(storeKey(key), &pod.ObjectMeta, &podSpec{pod.Spec, pod.Spec.NodeName}, &pod.Status,
			payload.Payload{}),
	)
	if out == nil {
		return nil
	}
	return s.Get(ctx, key, storage.GetOptions{}, out)
}

func (s *podStorage) Delete(ctx context.Context, key string, out runtime.Object, _ *storage.Preconditions,
	_ storage.ValidateObjectFunc, _ runtime.Object, _ storage.DeleteOptions,
) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.Get(ctx, key, storage.GetOptions{}, out); err != nil {
		return err
	}
	s.rest.store.Set(storeKey(key), nil)
	out.(*example.Pod).ResourceVersion = strconv.FormatUint(s.rest.store.Version(), 10)
	return nil
}

// asRequest turns a key and options into what the generic server would pass for the same URL.
func asRequest(
	ctx context.Context, key string, options storage.ListOptions,
) (context.Context, *internalversion.ListOptions) {
	namespace, predicate := storeKey(key), options.Predicate
	if !options.Recursive {
		var name string
		namespace, name = naming.SplitKey(namespace)
		byName := fields.OneTermEqualSelector("metadata.name", name)
		if predicate.Field != nil {
			byName = fields.AndSelectors(byName, predicate.Field)
		}
		predicate.Field = byName
	}
	return request.WithNamespace(ctx, namespace), &internalversion.ListOptions{
		LabelSelector: predicate.Label, FieldSelector: predicate.Field, Limit: predicate.Limit, Continue: predicate.Continue,
		ResourceVersion: options.ResourceVersion, ResourceVersionMatch: options.ResourceVersionMatch,
		AllowWatchBookmarks: predicate.AllowWatchBookmarks, SendInitialEvents: options.SendInitialEvents,
	}
}

func (s *podStorage) GetList(ctx context.Context, key string, options storage.ListOptions, out runtime.Object) error {
	response, err := s.rest.List(asRequest(ctx, key, options))
	if err != nil {
		return err
	}
	page, pods := response.(*list), out.(*example.PodList)
	*pods = example.PodList{ListMeta: page.ListMeta, Items: make([]example.Pod, len(page.Items))}
	for i := range page.Items {
		if err := decodePod(page.Items[i].appendJSON(nil), &pods.Items[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *podStorage) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	w, err := s.rest.Watch(asRequest(ctx, key, options))
	if err != nil {
		return nil, err
	}
	return watch.Filter(w, func(event watch.Event) (watch.Event, bool) {
		if stored, ok := event.Object.(*item); ok {
			pod := &example.Pod{}
			event.Object = pod
			if err := decodePod(stored.appendJSON(nil), pod); err != nil {
				event = errorEvent(err)
			}
		}
		return event, true
	}), nil
}

func (s *podStorage) compact(_ context.Context, t *testing.T, resourceVersion string) {
	version, err := parseVersion(resourceVersion)
	if err != nil {
		t.Fatal(err)
	}
	s.rest.store.Compact(version)
}

func (s *podStorage) increaseVersion(context.Context, *testing.T) int64 {
	s.rest.store.Advance(s.rest.store.Version() + 1)
	return int64(s.rest.store.Version())
}
