package direct

import (
	"time"

	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// unreadLimit is how many times progress_timeout a peer may send keepalives and read nothing.
const unreadLimit = 10

const (
	natMemory  = 15 * time.Second // the least time for which a NAT remembers an idle connection
	answerWait = 5 * time.Second  // for a modem that has to wake its radio first
)

func (s *socket) quiet() bool { return s.silence() >= s.quietAfter }

// CheckPath is for new work on an idle connection, which a NAT may have silently forgotten. If it has
// been quiet, ask must send a short question. Without an answer it is closed soon, and so dialled anew.
func (s *socket) CheckPath(ask func()) {
	if !s.quiet() {
		return
	}
	received := s.received.Load()
	time.AfterFunc(answerWait+3*time.Duration(s.firstRead.Load()), func() {
		if s.received.Load() == received {
			s.fail(errStalled)
		}
	})
	ask()
}

// watch closes the connection when it is dead or idle, and asks for signs of
// life often enough to tell.
func (c *Conn) watch() {
	cfg, s := c.m.opt.Config, c.socket
	stall := cfg.ProgressTimeout
	tick := time.NewTicker(min(stall, cfg.IdleTimeout, cfg.Keepalive) / 6)
	defer tick.Stop()
	var received int64
	for {
		select {
		case <-tick.C:
		case <-s.ctx.Done():
			return
		}
		now := s.age()
		c.mu.Lock()
		held, unchanged := c.holds > 0, now-c.since
		c.mu.Unlock()

		silent := s.silence()
		askAfter, deadAfter := cfg.Keepalive, cfg.Keepalive+stall
		if held {
			silent = min(silent, unchanged)
			askAfter, deadAfter = stall/3, stall
		}
		before := received
		received = s.received.Load()
		sending := time.Duration(c.sendingSince.Load())

		switch {
		case silent > deadAfter && c.listening.Load(),
			sending > 0 && now-sending > unreadLimit*stall:
			s.fail(errStalled)
		case !held && unchanged > cfg.IdleTimeout && c.closesWhenIdle():
			s.fail(errIdle)
		case silent > askAfter:
			c.answerWanted.Store(true)
			c.keepaliveDue.Raise()
		case (received-before > 1024 || !c.listening.Load()) && now-time.Duration(s.lastWrite.Load()) > stall/3:
			// The peer's own question may be stuck behind the data that it is
			// sending us, so answer unasked.
			c.keepaliveDue.Raise()
		}
	}
}

// closesWhenIdle is false while there are clones, whose open connections show
// that both still run.
func (c *Conn) closesWhenIdle() bool {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.dialled && !c.remote.staysLocked()
}

// sendKeepalives has its own goroutine, because Receive and watch must go on
// when sending is stuck.
func (c *Conn) sendKeepalives() {
	for {
		select {
		case <-c.keepaliveDue:
			if c.write(c.socket.ctx, &peerv1.Message{Body: &peerv1.Message_Keepalive{Keepalive: c.nextKeepalive()}}) != nil {
				return
			}
		case <-c.socket.ctx.Done():
			return
		}
	}
}

// probe has the peer confirm all that has been sent so far.
func (c *Conn) probe() {
	c.probeWanted.Store(true)
	c.keepaliveDue.Raise()
}

func (c *Conn) nextKeepalive() *peerv1.Keepalive {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	k := &peerv1.Keepalive{Answer: c.answerWanted.Swap(false), Echo: c.echoDue, Cloned: c.remote.clones.found}
	if c.probeWanted.Swap(false) {
		k.Probe = c.flight.newProbe()
	}
	c.echoDue = 0
	return k
}

func (c *Conn) takeKeepalive(k *peerv1.Keepalive) {
	c.flight.confirm(k.GetEcho())
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.echoDue = max(c.echoDue, k.GetProbe())
	if !c.socket.closed() { // or a peer that was just removed could leave a report behind
		c.m.setReportedLocked(c.Peer(), c.remote, k.GetCloned())
	}
	if k.GetAnswer() || k.GetProbe() != 0 {
		c.keepaliveDue.Raise()
	}
}
