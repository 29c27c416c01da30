package listwatch

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// listTimeout is how long a list may send nothing. An API server gives itself 60 s to build a page.
	listTimeout = 70 * time.Second
	// oversizeRoom is how far past the limit an object is still read, so that it fails only its own mirror.
	oversizeRoom = 16 << 20
	// A list starts with a page of firstPageItems, and then asks for pages of about pageBytes.
	firstPageItems = 500
	maxPageItems   = 10000
	pageBytes      = 32 << 20

	acceptMetadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Reader makes the list and watch requests of one Query. It is for one goroutine.
type Reader struct {
	Resource Resource
	// WasWarned is set when another mirror server answers that its list may be incomplete.
	WasWarned bool
	// Party returns who pays for reading. It is the platform unless it is replaced.
	Party func() share.Party

	session  *Session
	query    source.Query
	selector labels.Selector
	scanner  payload.Scanner
	// accept is empty, or acceptMetadata.
	accept string
}

// NewReader asks discovery how the Query's kind is served.
func (s *Session) NewReader(ctx context.Context, query source.Query) (*Reader, error) {
	resource, err := s.FindResource(ctx, query.Kind)
	if err != nil {
		return nil, err
	}
	if err := resource.CheckScope(query); err != nil {
		return nil, err
	}
	selector, err := labels.Parse(query.LabelSelector)
	if err != nil {
		return nil, err
	}
	scanner := payload.Scanner{
		APIVersion: resource.GroupVersion().String(), Kind: query.Kind.Kind, MaxBytes: s.owner.MaxObjectBytes,
	}
	return &Reader{
		Resource: resource, Party: func() share.Party { return share.Platform },
		session: s, query: query, selector: selector, scanner: scanner,
	}, nil
}

// Session returns the one that the Reader belongs to.
func (r *Reader) Session() *Session { return r.session }

// Endpoint is where objects are read from, whatever the credential.
type Endpoint struct {
	server   string
	resource Resource
}

// Endpoint returns that of the Reader.
func (r *Reader) Endpoint() Endpoint { return Endpoint{r.session.access.Server(), r.Resource} }

// MetadataOnly returns a Reader whose lists ask for metadata alone.
func (r Reader) MetadataOnly() *Reader {
	r.accept = acceptMetadata
	return &r
}

// Only returns a Reader of one of the Query's objects.
func (r Reader) Only(object types.NamespacedName) *Reader {
	r.query.Namespace, r.query.Name = object.Namespace, object.Name
	return &r
}

// Selects holds a remote to the name, namespace and labels that it was asked for.
func (r *Reader) Selects(object *payload.Object) bool {
	return r.query.Covers(object.NamespacedName) && (r.Matches(object) ||
		source.MayMatch(r.selector, object.Labels(), object.Annotation(v1alpha1.AnnotationUnknownLabels)))
}

// Matches reports whether the object is known to have the Query's labels.
func (r *Reader) Matches(object *payload.Object) bool {
	return r.selector.Empty() || r.selector.Matches(object.Labels())
}

func selectName(name string) string {
	return fields.OneTermEqualSelector("metadata.name", name).String()
}

// open completes a request with the query's path and selectors.
func (r *Reader) open(ctx context.Context, verb string, partial request) (*stream, error) {
	if r.query.Name != "" {
		partial.query.Set("fieldSelector", selectName(r.query.Name))
	}
	if r.query.LabelSelector != "" {
		partial.query.Set("labelSelector", r.query.LabelSelector)
	}
	partial.path, partial.resource = r.Resource.path(r.query.Namespace), r.Resource.path("")
	body, err := r.session.open(ctx, partial)
	switch status := statusOf(err); {
	case status == http.StatusForbidden:
		return nil, ForbiddenVerb(verb)
	case err != nil:
		return nil, err
	}
	r.WasWarned = r.WasWarned || r.query.Kind.IsMirror() && slices.ContainsFunc(body.warnings, func(text string) bool {
		return strings.Contains(text, v1alpha1.WarningIncomplete)
	})
	body.startDecoding(&r.scanner, r.scanner.MaxBytes+oversizeRoom, r.Party)
	return body, nil
}

func (r *Reader) explain(err error) error {
	if errors.Is(err, errValueTooLarge) {
		return source.ObjectTooLarge(r.scanner.MaxBytes)
	}
	return err
}

// List reads every page. It returns the list's version, if the API has versions.
func (r *Reader) List(ctx context.Context, item func(*payload.Object) error) (string, error) {
	return r.list(ctx, pageOf(firstPageItems, ""), item)
}

// ListSince reads the objects as they are at a version or later. An API server answers that from its watch cache,
// and leaves etcd alone.
func (r *Reader) ListSince(ctx context.Context, version string, item func(*payload.Object) error) error {
	_, err := r.list(ctx, url.Values{"resourceVersion": {version}}, item)
	return err
}

// First reads a page of one object.
func (r *Reader) First(ctx context.Context, item func(*payload.Object) error) (metav1.ListMeta, error) {
	return r.listPage(ctx, pageOf(1, ""), item)
}

func (r *Reader) list(ctx context.Context, parameters url.Values, item func(*payload.Object) error) (string, error) {
	items, size, limit := 0, 0, firstPageItems
	for {
		page, err := r.listPage(ctx, parameters, func(object *payload.Object) error {
			items, size = items+1, size+object.Bytes
			return item(object)
		})
		if err != nil || page.Continue == "" {
			return page.ResourceVersion, err
		}
		if page.Continue == parameters.Get("continue") {
			return "", ErrNotKubernetes // A proxy that drops the query would have this loop for ever.
		}
		if items > 0 {
			limit = min(max(pageBytes/(size/items), 1), maxPageItems)
		}
		parameters = pageOf(limit, page.Continue)
	}
}

// pageOf asks for objects as they are now. It names no version, since an API server whose etcd was restored
// would accept one from its lost future.
func pageOf(limit int, token string) url.Values {
	parameters := url.Values{"limit": {strconv.Itoa(limit)}}
	if token != "" {
		parameters.Set("continue", token)
	}
	return parameters
}

func (r *Reader) listPage(
	ctx context.Context, parameters url.Values, item func(*payload.Object) error,
) (metav1.ListMeta, error) {
	body, err := r.open(ctx, VerbList, request{query: parameters, accept: r.accept, timeout: listTimeout})
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.close()
	body.idleTimeout, body.nextTurnAt = listTimeout, longListBytes
	metadata, err := body.readList(item)
	return metadata, r.explain(err)
}
