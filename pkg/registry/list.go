package registry

import (
	"context"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/serve/readers"
	"example.io/inputmirror/pkg/internal/store"
)

// List implements rest.Lister.
func (r *REST) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	atLeast, err := parseVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	// Continue tokens hold keys relative to the listed namespace, as those of built-in resources do.
	namespace := request.NamespaceValue(ctx)
	prefix := "/" + naming.Key(namespace, "")
	paging := storage.ListOptions{
		ResourceVersion:      options.ResourceVersion,
		ResourceVersionMatch: options.ResourceVersionMatch,
		Recursive:            true,
		Predicate:            storage.SelectionPredicate{Limit: options.Limit, Continue: options.Continue},
	}
	exact, continueKey, err := storage.ValidateListOptions(prefix, storage.APIObjectVersioner{}, paging)
	if err != nil {
		return nil, err
	}
	selection := store.Select(namespace, options.LabelSelector, options.FieldSelector)
	if _, err := r.enterCollection(ctx, selection); err != nil {
		return nil, err
	}
	if err := r.waitForVersion(ctx, atLeast); err != nil {
		return nil, err
	}

	snapshot, err := r.snapshotAt(uint64(exact), selection.Namespace(), continueKey != "")
	if err != nil {
		return nil, expiredList(continueKey, prefix)
	}
	from := strings.TrimPrefix(continueKey, "/")
	page, more, err := readPage(snapshot, selection.Within(readers.From(ctx).NewJob(ctx)), from, options.Limit)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(page, (*store.Object).LacksContent) {
		return nil, expiredList(continueKey, prefix)
	}
	f := formatFrom(ctx)
	if err := charge(ctx, &f, page); err != nil {
		return nil, err
	}
	result := &list{kind: r.kind, format: f, Items: make([]item, len(page))}
	for i, object := range page {
		result.Items[i] = item{kind: r.kind, object: object, version: object.Version()}
	}
	result.ResourceVersion = strconv.FormatUint(snapshot.Version(), 10)
	if !more {
		return result, nil
	}
	r.store.Keep(snapshot)
	if selection.Unfiltered() && snapshot.IsExact() {
		result.RemainingItemCount = new(snapshot.Remaining(namespace, from, page))
	}
	result.Continue, err = storage.EncodeContinue("/"+page[len(page)-1].Key()+"\x00", prefix, int64(snapshot.Version()))
	return result, err
}

func (r *REST) snapshotAt(version uint64, namespace string, isNextPage bool) (*store.Snapshot, error) {
	switch {
	case version == 0:
		return r.store.Current(), nil
	case isNextPage:
		return r.store.ForNextPage(version, namespace)
	default:
		return r.store.At(version, namespace)
	}
}

// readPage fails only if the selection's job does, as when the client has left.
func readPage(
	snapshot *store.Snapshot, selection store.Selection, from string, limit int64,
) (page []*store.Object, more bool, err error) {
	defer selection.Job().End()
	for object := range snapshot.Objects(selection, from) {
		page = append(page, object)
		if int64(len(page)) == limit {
			// Whether any of the rest is selected is left for the next page to find out.
			for range snapshot.Objects(selection.Scope(), object.Key()+"\x00") {
				return page, true, nil
			}
			break
		}
	}
	if selection.Job().Err() != nil {
		return nil, false, apierrors.NewTimeoutError("the search did not end in time", 0)
	}
	return page, false, nil
}

// expiredList gives a client that was paging a token with which it can continue at the latest version.
func expiredList(continueKey, prefix string) error {
	if continueKey == "" {
		return apierrors.NewResourceExpired("The resourceVersion for the provided list is too old.")
	}
	const latestVersion = -1
	token, err := storage.EncodeContinue(continueKey, prefix, latestVersion)
	if err != nil {
		return err
	}
	expired := apierrors.NewResourceExpired(
		"The provided continue parameter is too old to display a consistent list result. " +
			"Start a new list, or use the token in this response to get the rest as it is now.",
	)
	expired.ErrStatus.Continue = token
	return expired
}
