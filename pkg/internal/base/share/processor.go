package share

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"sync"
	"time"
)

const (
	// stepSlice is how long a step that cannot be interrupted may keep others from a core.
	stepSlice = 50 * time.Millisecond
	// A job that holds over largeJobBytes needs one of largeJobs places, since it keeps that memory while it waits.
	largeJobBytes, largeJobs = 4 << 20, 2
	// bytesPerYield takes well under a millisecond to search.
	bytesPerYield = 256 << 10
)

// Processor schedules all computing whose amount a party can choose. It is safe for concurrent use.
type Processor struct {
	cores, memory *Scheduler

	// mu guards used, which is by tenant.
	mu   sync.Mutex
	used map[string]time.Duration
}

// NewProcessor gives no party more than half of the cores.
func NewProcessor() *Processor {
	cores := max(runtime.GOMAXPROCS(0), 2)
	return &Processor{
		cores:  NewScheduler(Limits{Slots: cores, PerParty: cores / 2, Platform: cores / 2, Slice: stepSlice}),
		memory: NewScheduler(Limits{Slots: largeJobs, PerParty: 1, Platform: cores}),
		used:   map[string]time.Duration{},
	}
}

// Record counts time that was spent for a party.
func (p *Processor) Record(party Party, took time.Duration) {
	if tenant := party.Tenant(); p != nil && tenant != "" {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.used[tenant] += took
	}
}

// Used returns the time of each tenant, and forgets those that no longer exist.
func (p *Processor) Used(exists func(tenant string) bool) map[string]time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.used, func(tenant string, _ time.Duration) bool { return !exists(tenant) })
	return maps.Clone(p.used)
}

// Job is one computation. It is for one goroutine. A nil Job never waits and never fails.
type Job struct {
	ctx         context.Context
	processor   *Processor
	core, place Turn
	unpaidBytes int
	err         error
}

// NewJob returns one that runs freely until its first Yield, or nil if p is. The caller must End it.
func (p *Processor) NewJob(ctx context.Context, party Party) *Job {
	if p == nil {
		return nil
	}
	return &Job{ctx: ctx, processor: p, core: *p.cores.Turn(party), place: *p.memory.Turn(party)}
}

// Start is NewJob for work that comes in any amount. Only the platform's begins without a turn.
func (p *Processor) Start(ctx context.Context, party Party) *Job {
	job := p.NewJob(ctx, party)
	if party != Platform {
		job.Yield(0)
	}
	return job
}

// Yield lets other parties have their turns. It takes the memory that the job holds, and reports whether to go on.
func (j *Job) Yield(heldBytes int64) bool {
	if j == nil {
		return true
	}
	if j.err == nil {
		j.err = j.core.Wait(j.ctx)
	}
	// The core comes first, or a job that has a place could wait for one that wants it.
	if j.err == nil && heldBytes > largeJobBytes && !j.place.isRunning {
		j.err = cmp.Or(j.place.Wait(j.ctx), j.core.Wait(j.ctx))
	}
	return j.err == nil
}

// WillRead is Yield for a job that goes through text, and is cheap enough to call for each piece.
func (j *Job) WillRead(bytes int) bool {
	if j == nil {
		return true
	}
	if j.unpaidBytes += bytes; j.unpaidBytes < bytesPerYield {
		return j.err == nil
	}
	j.unpaidBytes = 0
	return j.Yield(0)
}

// Err is set once the Job has been told to stop. What it has computed is then incomplete.
func (j *Job) Err() error {
	if j == nil {
		return nil
	}
	return j.err
}

// End gives up the Job's turns. It may go on afterwards, as if it were new.
func (j *Job) End() {
	if j == nil {
		return
	}
	j.core.End()
	j.place.End()
	if j.core.used > 0 {
		j.processor.Record(j.core.party, j.core.used)
	}
	j.core.used, j.unpaidBytes = 0, 0
}
