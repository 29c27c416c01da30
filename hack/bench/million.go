package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

// million shows what grows with the number of mock clusters, each of which has 1,000 mirrors.
func (b *bench) million(ctx context.Context) {
	b.withEachFleet(ctx, func(s *subject, results *table, fleet *mockFleet) {
		s.registerMirrorServer(ctx)
		s.measureColdStarts(ctx, results, fleet)
		s.measureChanges(ctx, results, fleet)
	})
}

// failover shows how long a change of leader takes with those fleets.
func (b *bench) failover(ctx context.Context) {
	b.withEachFleet(ctx, func(s *subject, results *table, fleet *mockFleet) {
		s.measureFailovers(ctx, results, fleetEntry(""), len(fleet.clusters)*mockObjects)
	})
}

func (b *bench) withEachFleet(ctx context.Context, measure func(*subject, *table, *mockFleet)) {
	var results table
	var columns []string
	for clusters := range strings.SplitSeq(b.fleets, ",") {
		column, fleet := clusters+" clusters", startMockFleet(must(strconv.Atoi(clusters)))
		columns = append(columns, column)
		b.with(ctx, column, sources{}, func(s *subject) {
			s.declare(fleet)
			measure(s, &results, fleet)
		})
		fleet.stop()
	}
	b.print(&results, columns, ratio{"Growth", columns[0], columns[len(columns)-1]})
}

func fleetEntry(labels string) string {
	return "- {name: $(cluster).$(name), namespace: $(namespace), clusterSelector: {}, labels: {" + labels + "}, " +
		`projection: {include: [/data]}, sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: "*", selector: {}}}`
}

func (s *subject) declare(fleet *mockFleet) {
	declared := make([]string, len(fleet.clusters))
	for i := range declared {
		name := fmt.Sprintf("cluster-%04d", i)
		check(testbed.WriteKubeconfig(s.path(name), fleet.config(i)))
		declared[i] = fmt.Sprintf("{name: %s, kubeconfig: %[1]s}", name)
	}
	s.clusters = strings.Join(declared, ",")
}

// syncedAre asks the server's metrics, since a list with a selector would take more of its processor time.
func syncedAre(ctx context.Context, server client, wanted func(synced int) bool) error {
	var metrics strings.Builder
	if err := server.copy(ctx, &metrics, "/metrics", "*/*"); err != nil {
		return err
	}
	_, rest, _ := strings.Cut(metrics.String(), `mirror_mirrors{reason="`+v1alpha1.ReasonSynced+`"} `)
	value, _, _ := strings.Cut(rest, "\n")
	synced, err := strconv.ParseFloat(value, 64)
	if err == nil && !wanted(int(synced)) {
		return fmt.Errorf("%.0f mirrors are synced", synced)
	}
	return err
}

func awaitSynced(ctx context.Context, server client, want int) {
	await(ctx, 50*time.Millisecond+time.Duration(want)*time.Microsecond/4, func() error {
		return syncedAre(ctx, server, func(synced int) bool { return synced == want })
	})
}

func (s *subject) measureColdStarts(ctx context.Context, results *table, fleet *mockFleet) {
	mirrors := len(fleet.clusters) * mockObjects
	restart := func() {
		s.process.Kill()
		s.launch()
	}
	s.process.Kill()
	s.configure(fleetEntry(""))
	results.add("first start, to all synced (s)", s.design, timed(func() {
		restart()
		s.profileFor(ctx, "first start "+s.design, time.Second*time.Duration(mirrors)/100000)
		awaitSynced(ctx, s.direct(), mirrors)
		s.awaitCount(ctx, mirrors, 10*time.Millisecond)
	}).Seconds())
	results.add("and then to write the roster (s)", s.design, s.untilRosterIsQuiet(ctx).Seconds())
	results.add("peak memory so far (MiB)", s.design, s.memoryMiB("VmHWM"))
	resident := s.restingMiB()
	results.add("resident memory at rest (MiB)", s.design, resident)
	results.add("that for each mirror (KiB)", s.design, resident*1024/float64(mirrors))
	s.profileHeap(ctx)

	results.add("cold start from the roster, to all synced (s)", s.design, timed(func() {
		restart()
		s.expectAllListed(ctx, mirrors)
		deleted := s.user.watch(ctx, mirrorsIn("team-01")+fromNow, asJSON, func(event []byte) bool {
			return !bytes.HasPrefix(event, []byte(`{"type":"DELETED"`))
		})
		if awaitSynced(ctx, s.direct(), mirrors); len(deleted) > 0 {
			check(errors.Join(errors.New("a mirror was deleted during the start"), <-deleted))
		}
	}).Seconds())
	results.add("peak memory of that start (MiB)", s.design, s.memoryMiB("VmHWM"))
}

// expectAllListed fails if the first list that is answered lacks a mirror, which a client would take for a deletion.
func (s *subject) expectAllListed(ctx context.Context, mirrors int) {
	var listed int
	await(ctx, 10*time.Millisecond, func() (err error) {
		listed, err = s.user.count(ctx, allMirrors)
		return err
	})
	if listed != mirrors {
		check(fmt.Errorf("the first list has %d mirrors, not %d", listed, mirrors))
	}
}

// untilRosterIsQuiet returns the time until the last write that is followed by none for a while.
func (s *subject) untilRosterIsQuiet(ctx context.Context) time.Duration {
	const quiet = 5 * time.Second
	started, last := time.Now(), time.Now()
	writes := must(s.host.Client.CoreV1().ConfigMaps(s.server.Namespace).Watch(ctx, metav1.ListOptions{}))
	defer writes.Stop()
	for {
		select {
		case _, isOpen := <-writes.ResultChan():
			if last = time.Now(); !isOpen {
				check(errors.New("the watch of the roster was dropped"))
			}
		case <-time.After(quiet):
			return last.Sub(started)
		}
	}
}

func (s *subject) measureChanges(ctx context.Context, results *table, fleet *mockFleet) {
	mirrors := len(fleet.clusters) * mockObjects
	s.untilRosterIsQuiet(ctx)
	results.add("list all, in pages of 10,000 (s)", s.design,
		medianTime(5, func() { s.user.readPages(ctx, 10000) })/1000)
	results.add("get (ms)", s.design, s.user.readTime(ctx, 499, mirrorsIn("team-07")+"/cluster-0007.service-007", asJSON))
	results.add("from an edit to its event, p50 (ms)", s.design, s.mockEditDelay(ctx, fleet))

	// One namespace has a mirror of every cluster in each hundred, so its last event is among the last of all.
	untilAllChange := func(row string, cause func()) {
		seen := s.user.watchFor(ctx, mirrorsIn("team-99")+fromNow, asJSON, mirrors/mockNamespaces)
		results.add(row, s.design, timed(func() {
			cause()
			s.profileFor(ctx, row+s.design, 4*time.Second)
			check(<-seen)
		}).Seconds())
	}
	untilAllChange("outage of every cluster, with the 3 s to notice it (s)", fleet.goDown)
	untilAllChange("end of that outage (s)", func() { fleet.isDown.Store(false) })
	awaitSynced(ctx, s.direct(), mirrors)
	untilAllChange("reload that changes every mirror (s)", func() { s.configure(fleetEntry("reloaded: x")) })
	results.add("peak memory through all that (MiB)", s.design, s.memoryMiB("VmHWM"))
}

func (s *subject) mockEditDelay(ctx context.Context, fleet *mockFleet) float64 {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	arrived := make(chan int, 1)
	dropped := s.user.watch(ctx, mirrorsIn("team-00")+fromNow, asJSON, func(event []byte) bool {
		arrived <- editNumber(event)
		return true
	})
	return medianTime(499, func() {
		number := 1 + s.reserveEdits(1)
		fleet.clusters[number%len(fleet.clusters)].edit(number)
		select {
		case seen := <-arrived:
			if seen != number {
				check(fmt.Errorf("edit %d arrived in place of %d", seen, number))
			}
		case err := <-dropped:
			check(err)
		}
	})
}
