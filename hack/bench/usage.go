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

func (s *subject) memoryMiB(field string) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Pid())))
	return must(strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)) / 1024
}

// cpuSeconds returns the processor time that a process has used.
func cpuSeconds(pid int) (total float64) {
	for _, thread := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		if text, err := os.ReadFile(thread); err == nil { // A thread may have ended.
			total += must(strconv.ParseFloat(string(bytes.Fields(text)[0]), 64)) / float64(time.Second)
		}
	}
	return total
}

func cpuSecondsDuring(pids []int, work func()) []float64 {
	used := make([]float64, len(pids))
	for i, pid := range pids {
		used[i] = -cpuSeconds(pid)
	}
	work()
	for i, pid := range pids {
		used[i] += cpuSeconds(pid)
	}
	return used
}

// sum adds up the samples whose lines match, in the metrics of the server at the other end of c.
func sum(ctx context.Context, c client, pattern string) (total float64) {
	for _, match := range regexp.MustCompile(`(?m)^(?:`+pattern+`) (\S+)$`).FindAllSubmatch(c.text(ctx, "/metrics"), -1) {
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
