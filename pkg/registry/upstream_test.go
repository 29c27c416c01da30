package registry

import (
	"context"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/storage"
	upstream "k8s.io/apiserver/pkg/storage/testing"
)

// The suites that are left out test writes, transformers, etcd's progress notifications, priority and fairness,
// or what a stopped watch still has in its buffer.
func TestUpstreamSuites(t *testing.T) {
	type suite func(context.Context, *testing.T, *podStorage)
	plain := func(run func(context.Context, *testing.T, storage.Interface)) suite {
		return func(ctx context.Context, t *testing.T, s *podStorage) { run(ctx, t, s) }
	}
	paging := func(run func(context.Context, *testing.T, storage.Interface, upstream.CallsValidation)) suite {
		return func(ctx context.Context, t *testing.T, s *podStorage) { run(ctx, t, s, nil) }
	}
	compacting := func(run func(context.Context, *testing.T, storage.Interface, upstream.Compaction)) suite {
		return func(ctx context.Context, t *testing.T, s *podStorage) { run(ctx, t, s, s.compact) }
	}
	for name, run := range map[string]suite{
		"Watch":                          plain(upstream.RunTestWatch),
		"WatchFromZero":                  compacting(upstream.RunTestWatchFromZero),
		"WatchFromNonZero":               plain(upstream.RunTestWatchFromNonZero),
		"DeleteTriggerWatch":             plain(upstream.RunTestDeleteTriggerWatch),
		"WatchContextCancel":             plain(upstream.RunTestWatchContextCancel),
		"WatcherTimeout":                 plain(upstream.RunTestWatcherTimeout),
		"WatchDeleteEventHasLatestRV":    plain(upstream.RunTestWatchDeleteEventObjectHaveLatestRV),
		"ClusterScopedWatch":             plain(upstream.RunTestClusterScopedWatch),
		"NamespaceScopedWatch":           plain(upstream.RunTestNamespaceScopedWatch),
		"OptionalWatchBookmarks":         plain(upstream.RunTestOptionalWatchBookmarksWithCorrectResourceVersion),
		"WatchSemantics":                 plain(upstream.RunWatchSemantics),
		"WatchSemanticInitialEventsMore": plain(upstream.RunWatchSemanticInitialEventsExtended),
		"WatchListMatchSingle":           plain(upstream.RunWatchListMatchSingle),
		"Get":                            plain(upstream.RunTestGet),
		"ListPaging":                     plain(upstream.RunTestListPaging),
		"NamespaceScopedList":            plain(upstream.RunTestNamespaceScopedList),
		"ListContinuation":               paging(upstream.RunTestListContinuation),
		"ListContinuationWithFilter":     paging(upstream.RunTestListContinuationWithFilter),
		"ListPaginationRareObject":       paging(upstream.RunTestListPaginationRareObject),
		"ListInconsistentContinuation":   compacting(upstream.RunTestListInconsistentContinuation),
		"WatchDispatchBookmarkEvents": func(ctx context.Context, t *testing.T, s *podStorage) {
			upstream.RunTestWatchDispatchBookmarkEvents(ctx, t, s, true)
		},
		"GetListNonRecursive": func(ctx context.Context, t *testing.T, s *podStorage) {
			upstream.RunTestGetListNonRecursive(ctx, t, s.increaseVersion, s)
		},
		"List": func(ctx context.Context, t *testing.T, s *podStorage) {
			upstream.RunTestList(ctx, t, s, func(ctx context.Context, t *testing.T, resourceVersion string) {
				s.increaseVersion(ctx, t) // as a compaction of etcd does
				s.compact(ctx, t, resourceVersion)
			}, false, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			if !strings.HasPrefix(name, "WatchSemantic") && name != "WatchListMatchSingle" { // These set a feature gate.
				t.Parallel()
			}
			run(t.Context(), t, newPodStorage())
		})
	}
}
