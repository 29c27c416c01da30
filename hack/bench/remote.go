package main

import (
	"context"
	"strings"

	"example.io/inputmirror/test/testbed"
)

const (
	noReader, informer                  = "No reader", "Informer"
	oneEntry, fiveEntries, fortyTenants = "One entry", "Five entries", "40 tenants of one object"
	ofBaseline                          = ", baseline"
)

// payer is a remote with one reader. Processor time cannot be told apart by client, so each reader has a remote of its
// own. That also lets all rest at once.
type payer struct {
	*bench
	reader
	column string
	set    sources
}

// remoteCost measures what a remote pays for being read.
func (b *bench) remoteCost(ctx context.Context) {
	set := sources{"web", b.deployments, 1, 0, deployments}
	puts := b.etcdPuts(ctx, set)
	columns, ratios := b.payerColumns()
	payers := make([]*payer, len(columns))
	for i, column := range columns {
		p := &payer{bench: b.newRemote(ctx), column: column, set: set}
		defer p.stopRemote()
		p.preload(ctx, set, puts)
		p.reader = p.newReader(ctx)
		defer p.stop()
		payers[i] = p
	}
	var results table
	for _, p := range payers {
		p.measure(ctx, &results, "a start", p.start)
	}
	for _, p := range payers {
		p.measure(ctx, &results, "500 edits", func() { p.burst(ctx, 500) })
	}
	measureRest(ctx, &results, payers, b.rest)
	ownWatches := payers[0].watches(ctx)
	for _, p := range payers {
		results.add("open watches", p.column, p.watches(ctx)-ownWatches)
	}
	results.print(columns, ratios...)
}

// payerColumns begins with noReader.
func (b *bench) payerColumns() ([]string, []ratio) {
	columns := []string{noReader, informer}
	ratios := []ratio{{"One entry, times the informer", informer, oneEntry}, {"Five, times one", oneEntry, fiveEntries}}
	for _, server := range []string{oneEntry, fiveEntries, fortyTenants} {
		columns = append(columns, server)
		if b.baseline != "" {
			columns = append(columns, server+ofBaseline)
			ratios = append(ratios, ratio{server + ", times better than the baseline", server, server + ofBaseline})
		}
	}
	return columns, ratios
}

// newReader connects through the relay, as an ordinary user.
func (p *payer) newReader(ctx context.Context) reader {
	check(p.remote.Grant(ctx, "reader", p.set.name, testbed.ReadRule("apps", "deployments")))
	remote := p.relayed(must(p.remote.UserConfig("reader")))
	design := ours
	column, isBaseline := strings.CutSuffix(p.column, ofBaseline)
	if isBaseline {
		design = baseline
	}
	switch column {
	case informer:
		return informerReader(ctx, remote, p.set)
	case oneEntry:
		return p.newSubject(ctx, design, p.set).entriesReader(ctx, remote, 1)
	case fiveEntries:
		return p.newSubject(ctx, design, p.set).entriesReader(ctx, remote, 5)
	case fortyTenants:
		return p.newSubject(ctx, design, p.set).tenantsReader(ctx, remote, 40)
	}
	return reader{start: func() {}, shows: func(int) bool { return true }, stop: func() {}}
}
