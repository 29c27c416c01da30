package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/definition"
)

var (
	namespaces = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	crds       = schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	}
	apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

	errUninstalling = errors.New("the server is being uninstalled")
)

const (
	definitionsCRD = "mirrordefinitions.config." + v1alpha1.GroupName
	apiServiceName = "v1alpha1." + v1alpha1.GroupName
)

// installation tells this one from any before it, by the UIDs of objects that an uninstall deletes.
// An ID is empty if it is not known.
type installation struct {
	platform, tenants string
	// obstacle says why nothing may be deleted, as of readAt.
	obstacle error
	readAt   time.Time
}

// isAwaited holds until the IDs have been read, or the server has been refused the right to read them.
func (i installation) isAwaited() bool { return i.platform == "" && !apierrors.IsForbidden(i.obstacle) }

func (i installation) of(owner Owner) string {
	if owner.DeclaredBy != "" {
		return i.tenants
	}
	return i.platform
}

// entryID is source.TargetOrigin.Entry.
func (i installation) entryID(d *definition.Definition) string {
	return shortDigest(i.platform, d.ID(), d.DeclaredBy())
}

// EntryID implements controller.Targets.
func (w *Writer) EntryID(d *definition.Definition) string { return w.installation.Load().entryID(d) }

// readInstallation keeps the IDs that were known, if the host does not answer.
func (o *Options) readInstallation(ctx context.Context, known installation) installation {
	known.readAt = time.Now()
	review, err := o.Client.AuthenticationV1().SelfSubjectReviews().
		Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		known.obstacle = fmt.Errorf("the server cannot learn who it is: %w", err)
		return known
	}
	var found []*metav1.ObjectMeta
	for _, name := range append([]string{definitionsCRD}, o.OwnNamespaces...) {
		resource := namespaces
		if name == definitionsCRD {
			resource = crds
		}
		// The server's role has list for these, and not get.
		list, err := o.Metadata.Resource(resource).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
		if err != nil {
			known.obstacle = fmt.Errorf("the server cannot tell whether it is being uninstalled: %w", err)
			return known
		}
		found = append(found, &append(list.Items, metav1.PartialObjectMetadata{})[0].ObjectMeta)
	}
	crd, home := found[0], found[1]
	next := installation{platform: shortDigest(review.Status.UserInfo.UID, string(home.UID)), readAt: known.readAt}
	if crd.UID != "" { // Deleting the CRD deletes every definition, and is an uninstall too.
		next.tenants = shortDigest(next.platform, string(crd.UID))
	}
	apiService, err := o.Metadata.Resource(apiServices).Get(ctx, apiServiceName, metav1.GetOptions{})
	switch {
	case err != nil:
		next.obstacle = fmt.Errorf("the server may be being uninstalled: %w", err)
	case apiService.DeletionTimestamp != nil, crd.DeletionTimestamp != nil,
		slices.ContainsFunc(found[1:], func(m *metav1.ObjectMeta) bool { return m.UID == "" || m.DeletionTimestamp != nil }):
		next.obstacle = errUninstalling
	}
	return next
}

// keepInstallation reports whether it is still awaited. Once it is not, the mirrors that had to wait are made again.
func (w *Writer) keepInstallation(ctx context.Context) (isAwaited bool) {
	maxAge := upkeepInterval / 2
	if w.installation.Load().isAwaited() {
		maxAge = 0
	}
	if w.installationAsOf(ctx, time.Now().Add(-maxAge)).isAwaited() {
		return true
	}
	w.whenInstalled.Do(func() {
		var waiting []types.NamespacedName
		w.mu.Lock()
		for name, who := range w.byMirror {
			if !who.claim.IsCurrent && mayReadTargets(who.claim.entry) {
				waiting = append(waiting, name)
			}
		}
		w.mu.Unlock()
		for _, name := range waiting {
			w.mirrors.Refresh(name)
		}
	})
	return false
}

// installationAsOf reads the installation again, unless that has been done since the time.
func (w *Writer) installationAsOf(ctx context.Context, since time.Time) installation {
	w.readingInstallation.Lock()
	defer w.readingInstallation.Unlock()
	known := *w.installation.Load()
	if known.readAt.After(since) {
		return known
	}
	next := w.options.readInstallation(ctx, known)
	w.installation.Store(&next)
	if next.platform != known.platform || next.tenants != known.tenants ||
		next.isAwaited() != known.isAwaited() || known.readAt.IsZero() {
		w.reconsiderAll()
	}
	return next
}
