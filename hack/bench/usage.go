package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

func (s *subject) residentMiB() float64 { return s.memoryMiB("VmRSS") }

// restingMiB is residentMiB once the server has had time to give back the headroom of a burst.
func (s *subject) restingMiB() float64 {
	time.Sleep(15 * time.Second)
	return s.residentMiB()
}

func (s *subject) memoryMiB(field string) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Pid())))
	return must(strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)) / 1024
}

const hostParty, clientParty, serverParty = 0, 1, 2

var parties = [...]string{hostParty: "host", clientParty: "client", serverParty: "server"}

// cpuSeconds returns the processor time that each party has used. The server is all of its replicas.
func (s *subject) cpuSeconds() (used [len(parties)]float64) {
	used[hostParty], used[clientParty] = cpuSecondsOf(s.host.Pid()), cpuSecondsOf(os.Getpid())
	if s.pair == nil {
		used[serverParty] = cpuSecondsOf(s.process.Pid())
		return used
	}
	for _, replica := range s.pair.Replicas {
		used[serverParty] += cpuSecondsOf(replica.Pid())
	}
	return used
}

func cpuSecondsOf(pid int) (total float64) {
	for _, thread := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		if text, err := os.ReadFile(thread); err == nil { // A thread may have ended.
			total += must(strconv.ParseFloat(string(bytes.Fields(text)[0]), 64)) / float64(time.Second)
		}
	}
	return total
}

// sum adds up the samples whose lines match, in the metrics of the server at the other end of c.
func sum(ctx context.Context, c client, pattern string) (total float64) {
	matches := regexp.MustCompile(`(?m)^(?:`+pattern+`) (\S+)$`).FindAllSubmatch(c.text(ctx, "/metrics"), -1)
	if matches == nil {
		check(fmt.Errorf("no metric matches %s", pattern))
	}
	for _, match := range matches {
		total += must(strconv.ParseFloat(string(match[1]), 64))
	}
	return total
}

// etcdWrites leaves out what a kube-apiserver writes by itself: its Lease, its addresses and the status of APIServices.
func (s *subject) etcdWrites(ctx context.Context) float64 {
	const writes = `etcd_requests_total\{.*operation="(?:create|update|delete)"`
	admin := newClient(s.host.Admin)
	return sum(ctx, admin, writes+`.*\}`) - sum(ctx, admin, writes+`.*"(?:leases|apiServer\w*IPInfo|apiservices)".*\}`)
}
