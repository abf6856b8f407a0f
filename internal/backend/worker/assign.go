package worker

import (
	"slices"
	"time"
)

// spareLifetime is how long a process beyond the first may stay idle.
const spareLifetime = 30 * time.Second

// acquire returns the process for a call. The caller must release it.
func (p *Pool) acquire(c call) (*process, error) {
	paused := checkPaused(p.options.Host)
	p.mu.Lock()
	defer p.mu.Unlock()
	if paused != nil {
		p.starts.backoff = backoff{} // whoever resumes has probably repaired the driver
		return nil, paused
	}
	child, err := p.chooseLocked(c)
	if err != nil {
		return nil, err
	}
	child.users++
	if child.idleTimer != nil {
		child.idleTimer.Stop()
	}
	return child, nil
}

// chooseLocked picks a serving process that can take the call, or starts a process.
func (p *Pool) chooseLocked(c call) (*process, error) {
	p.serving = slices.DeleteFunc(p.serving, func(child *process) bool { return !child.alive() })
	// If no process serves, the next one is new anyway, and can stay for later calls.
	if p.isolatedCards[c.card.ID] || c.needsNewProcess && len(p.serving) > 0 {
		return p.spawnLocked() // for this call only
	}
	for _, child := range p.serving {
		if child.users == 0 || p.options.Vendor.ThreadSafe {
			return child, nil
		}
	}
	child, err := p.spawnLocked()
	if err != nil {
		return nil, err
	}
	p.serving = append(p.serving, child)
	p.watchCardsLocked()
	return child, nil
}

// release gives a process back after a call, and replaces it if the call has used it up.
func (p *Pool) release(child *process, c call, result outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !result.unsent {
		p.recordOutcomeLocked(c, result)
	}
	child.users--
	position := slices.Index(p.serving, child)
	switch {
	case position < 0:
		p.retireLocked(child)
	case result.mayStillRun() || result.reply.MustRestart:
		p.serving = slices.Delete(p.serving, position, position+1)
		p.retireAfterSuccessorLocked(child)
	case position > 0:
		child.idleTimer = time.AfterFunc(spareLifetime, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.retireLocked(child)
		})
	}
}

// retireLocked gives a process no more calls, and kills it if it is idle. A process
// that still has calls for other cards is killed when the last of those is released.
func (p *Pool) retireLocked(child *process) {
	p.serving = slices.DeleteFunc(p.serving, func(other *process) bool { return other == child })
	if child.users == 0 {
		p.killLocked(child)
	}
}

func (p *Pool) killLocked(child *process) {
	child.killed = true
	_ = child.kill() // fails only if the process has already exited
}
