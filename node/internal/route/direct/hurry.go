package direct

import "time"

// Hurry calls every peer that has no connection, without waiting out a back-off.
func (m *Manager) Hurry() {
	all := m.opt.Peers.List()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range all {
		if r := m.remoteLocked(p.ID); len(r.conns) == 0 && p.Address != "" && !p.Evicted {
			r.wanted, r.err = true, nil
			r.hurried.Store(true)
			m.startDialingLocked(p.ID, r)
		}
	}
}

// ProbeTimeout is how long a connection may stay silent when it is probed.
const ProbeTimeout = 10 * time.Second

// Probe replaces the connections that no longer answer, as after the modem was off.
func (m *Manager) Probe() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.remotes {
		for _, c := range r.conns {
			s, before := c.socket, c.socket.received.Load()
			staysSilent := func(wait time.Duration) bool {
				select {
				case <-time.After(wait):
					return s.received.Load() == before
				case <-s.ctx.Done():
					return false
				}
			}
			m.spawn(func() {
				const unasked = ProbeTimeout / 5 // As a rule, what the caller sends next has an answer.
				if staysSilent(unasked) {
					c.answerWanted.Store(true)
					c.keepaliveDue.Raise()
					if staysSilent(ProbeTimeout-unasked) && c.listening.Load() {
						s.fail(errStalled)
					}
				}
			})
		}
	}
}
