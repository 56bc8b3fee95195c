package link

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
