package direct

import (
	"errors"
	"slices"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/health"
)

// Two nodes that run from copies of one data folder have the same ID, but each
// start of a daemon has its own random instance number. A second number under
// one ID means a restart or a clone. It is a clone if connections of both
// instances answer a probe, or if the earlier instance connects again.

const (
	// probeTimeout is how long the earlier instance's connection may stay silent
	// before it is closed. A clone on a slower link connects again, and shows that way.
	probeTimeout = 3 * time.Second
	maxInstances = 2 * MaxSockets
)

var errRestarted = errors.New("the peer has restarted")

// clones is what a Manager knows about copies of one peer. Manager.mu guards it.
type clones struct {
	instances []uint64  // by their last hello, oldest first
	probed    time.Time // when its connections were last probed
	lastSeen  time.Time // when two instances were last known to be running
	watching  bool      // watchClones runs

	found    bool // the peer has a clone
	reported bool // the peer says that this node has one
}

// Cloned reports whether two running nodes use the peer's ID, so that a file
// could reach the wrong one. It is also true for the few seconds that it takes
// to tell a clone from a restart.
func (c *Conn) Cloned() bool {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.remote.clones.found || slices.ContainsFunc(c.remote.conns, c.conflicts)
}

// conflicts reports whether other is an open connection of another instance.
func (c *Conn) conflicts(other *Conn) bool {
	return c.instance != other.instance && !other.socket.closed()
}

// checkInstanceLocked compares a new connection with the peer's earlier ones.
func (m *Manager) checkInstanceLocked(c *Conn) {
	r, cl := c.remote, &c.remote.clones
	i := slices.Index(cl.instances, c.instance)
	returned := i >= 0 && i < len(cl.instances)-1
	if i >= 0 {
		cl.instances = slices.Delete(cl.instances, i, i+1)
	}
	cl.instances = append(cl.instances[max(len(cl.instances)-maxInstances, 0):], c.instance)
	if returned {
		cl.lastSeen = time.Now()
		m.setClonedLocked(c.Peer(), r, true)
	}
	conflict := slices.ContainsFunc(r.conns, c.conflicts)
	if conflict {
		cl.probed = time.Now()
		for _, each := range r.conns {
			each.cloneProbe = each.flight.nextProbe()
			each.probe()
		}
	}
	if (returned || conflict) && !cl.watching && m.ctx.Err() == nil {
		cl.watching = true
		m.spawn(func() { m.watchClones(c.Peer(), r) })
	}
}

// watchClones runs until the peer is down to one instance.
func (m *Manager) watchClones(id identity.ID, r *remote) {
	tick := time.NewTicker(probeTimeout / 6)
	defer tick.Stop()
	for watching := true; watching; {
		select {
		case <-tick.C:
		case <-m.ctx.Done():
			return
		}
		m.mu.Lock()
		watching = m.judgeClonesLocked(id, r)
		r.clones.watching = watching
		m.mu.Unlock()
	}
}

// judgeClonesLocked reports whether there is a clone, or still may be.
func (m *Manager) judgeClonesLocked(id identity.ID, r *remote) bool {
	cl := &r.clones
	undecided := false
	for i, older := range r.conns {
		for _, newer := range r.conns[i+1:] {
			if older.socket.closed() || !older.conflicts(newer) {
				continue
			}
			undecided = true
			switch answered := older.flight.isConfirmed(older.cloneProbe); {
			case answered && newer.flight.isConfirmed(newer.cloneProbe):
				cl.lastSeen = time.Now()
			case !answered && !cl.found && older.listening.Load() &&
				min(older.socket.silence(), time.Since(cl.probed)) >= probeTimeout:
				older.socket.fail(errRestarted)
			}
		}
	}
	// A clone whose link has dropped gets time to come back.
	m.setClonedLocked(id, r, !cl.lastSeen.IsZero() && time.Since(cl.lastSeen) < m.opt.Config.ProgressTimeout)
	return undecided || cl.found
}

func (m *Manager) setClonedLocked(id identity.ID, r *remote, found bool) {
	cl := &r.clones
	if cl.found == found {
		return
	}
	cl.found = found
	if !found {
		cl.instances, cl.lastSeen = nil, time.Time{}
		for _, c := range r.conns {
			cl.instances = append(cl.instances, c.instance)
		}
		cl.instances = slices.Compact(cl.instances)
	}
	for _, c := range r.conns {
		c.keepaliveDue.Raise()
	}
	m.reportClone(health.PeerCloned, id.Short(), m.name(id), found)
}

// setReportedLocked takes a peer's word on whether this node has a clone.
func (m *Manager) setReportedLocked(id identity.ID, r *remote, reported bool) {
	if r.clones.reported == reported {
		return
	}
	r.clones.reported = reported
	m.reportClone(health.Cloned, "self/"+id.Short(), m.name(id), reported)
}

func (m *Manager) reportClone(w health.Warning, subject, peer string, present bool) {
	if p := w.With(subject, peer); present {
		m.opt.Log.Warn(p.Text, "advice", p.Advice)
		m.opt.Health.Set(w, subject, peer)
	} else {
		m.opt.Log.Info("the clone is gone", "problem", p.Key)
		m.opt.Health.Clear(health.Clone, subject)
	}
}

func (m *Manager) name(id identity.ID) string {
	if p, err := m.opt.Peers.Get(id); err == nil {
		return p.Name
	}
	return id.Short()
}
