package main

import (
	"context"
)

const (
	asMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	asMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	asTable        = "application/json;as=Table;g=meta.k8s.io;v=v1"
	streamingList  = "?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true"
)

// width times the other ways in which mirrors are read and configured.
func (b *bench) width(ctx context.Context) {
	var reads, configurations, reloads table
	b.besideStored(ctx, &reads, func(c contest) { c.measureReads(ctx, 2*b.rounds) })
	b.create(ctx, spread, tiny, huge)
	b.with(ctx, ours, standard, func(mirror *subject) {
		mirror.registerMirrorServer(ctx)
		mirror.measureConfigurations(ctx, &configurations)
		mirror.measureReloads(ctx, &reloads)
	})

	b.print(&reads, []string{ours, stored}, ratio{"Times better", ours, stored})
	b.print(&configurations, []string{syncColumn, memoryColumn, listColumn, delayColumn})
	b.print(&reloads, []string{ours})
}

func (c contest) measureReads(ctx context.Context, turns int) {
	timeOf := func(row string, work func(*subject)) {
		c.median(ctx, row+" (ms)", turns, func(s *subject) float64 { return milliseconds(timed(func() { work(s) })) })
	}
	bodyOf := func(row, path, accept string, items, runs int) {
		for _, s := range c.subjects {
			s.user.expect(ctx, path, accept, items)
		}
		c.median(ctx, row+" (ms)", turns, func(s *subject) float64 { return s.user.readTime(ctx, runs, path, accept) })
	}
	bodyOf("table", allMirrors, asTable, standard.objects, 3)
	bodyOf("metadata list", allMirrors, asMetadataList, standard.objects, 3)
	bodyOf("YAML list", allMirrors, "application/yaml", standard.objects, 1)
	bodyOf("label selector that matches 10", allMirrors+"?labelSelector=shard=7", asJSON, 10, 49)
	timeOf("streaming list",
		func(s *subject) { check(<-s.user.watchFor(ctx, allMirrors+streamingList, asJSON, s.set.objects+1)) })
	timeOf("streaming list of metadata",
		func(s *subject) { check(<-s.user.watchFor(ctx, allMirrors+streamingList, asMetadata, s.set.objects+1)) })
	c.median(ctx, "1,000 edits reach 50 watchers of metadata (s)", turns,
		func(s *subject) float64 { return s.fanOutToAll(ctx, asMetadata) })
	c.median(ctx, "1,000 edits among 5,000 watchers of one name each (s)", turns, func(s *subject) float64 {
		return s.fanOut(ctx, fanOutEdits, 5000-fanOutEdits, func(ctx context.Context, i int) <-chan error {
			return s.user.watchFor(ctx, mirrorsIn(s.set.name)+fromNow+"&fieldSelector=metadata.name="+objectName(i), asJSON, 1)
		})
	})
}

const (
	syncColumn   = "Start to synced (s)"
	memoryColumn = "Resident (MiB)"
	listColumn   = "List all (ms)"
	delayColumn  = "Added delay, p50 (ms)"
)

func (s *subject) measureConfigurations(ctx context.Context, results *table) {
	for _, c := range []struct {
		row, entries string
		set          sources
	}{
		{"10,000 of 2 KiB, one selector entry", selectorEntry("", standard), standard},
		{"the same, with a projection", selectorEntry("projection: {include: [/data]},", standard), standard},
		{"the same, as 10,000 named entries", namedEntries(standard), standard},
		{"10,000 named entries in 1,000 namespaces", namedEntries(spread), spread},
		{"10,000 of 200 B", selectorEntry("", tiny), tiny},
		{"100 of 1 MiB", selectorEntry("", huge), huge},
	} {
		for range s.rounds {
			results.add(c.row, syncColumn, s.start(ctx, c.entries, c.set.objects).Seconds())
			results.add(c.row, memoryColumn, s.residentMiB())
			results.add(c.row, listColumn, s.user.readTime(ctx, 3, allMirrors, asJSON))
			results.add(c.row, delayColumn, percentile(s.addedDelays(ctx, c.set, min(200, c.set.objects/10)), 50))
		}
	}
}
