package model

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing/synctest"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// promises are what a node has told its operator is done.
type promises struct {
	key       uint64   // the lowest number that its sealing key may have
	record    uint64   // the lowest number that recordBucket may hold
	evicted   bool     // the bystander
	cancelled []string // transfers' IDs
}

// checkStart requires that a node remembers what it has agreed to. Where the
// model lets it forget, the operator puts that right.
func (m *machine) checkStart() {
	id := m.node.ID().String()
	if m.id == "" {
		m.id = id
	}
	if id != m.id {
		m.Fatalf("%s has a new ID", m.name)
	}
	if report := m.node.DB().Repaired(); report != "" && !m.damaged {
		m.Fatalf("%s has repaired a database that nobody damaged: %s", m.name, report)
	}
	if m.checkPromises(); !m.ready {
		return
	}
	if m.doubted && m.has[fleet] {
		m.halt()
		m.restore()
		return
	}
	var err error
	for _, other := range m.others(m) {
		if p := m.peer(other.id); !m.doubted {
			m.checkPeer(other)
		} else if p == nil {
			err = errors.Join(err, m.pairWith(other))
		} else if p.State == admin.Evicted {
			err = errors.Join(err, errorOf(m.api.ReinstatePeer(m.ctx, &adminv1.ReinstatePeerRequest{Peer: other.id})))
		}
	}
	m.addWatches()
	m.checkPreviews()
	m.doubted = err != nil
}

func (m *machine) pairWith(other *machine) error {
	return errorOf(m.api.AddPeer(m.ctx, &adminv1.AddPeerRequest{Name: other.name, Id: other.id, Settings: &adminv1.PeerSettings{Address: new(other.address())}}))
}

// checkPeer allows for a node that has yet to hear of the roster's latest changes.
func (m *machine) checkPeer(other *machine) {
	p := m.peer(other.id)
	steady := !m.everRevoked && !other.everRevoked && (!m.everLeft || !other.everLeft)
	if p.GetPoints() > 0 || steady && (p == nil || p.State == admin.Evicted) {
		m.Fatalf("%s knows its honest peer %s as %v", m.name, other.name, p)
	}
}

func (m *machine) checkPromises() {
	if s := m.status(); s != nil && s.KeyCounter < m.key {
		m.Fatalf("%s has gone back from sealing key %d to %d", m.name, m.key, s.KeyCounter)
	}
	if record := m.storedRecord(); record < m.record && !m.metDamage() {
		m.Fatalf("%s has gone back from record %d to %d", m.name, m.record, record)
	}
	if p := m.peer(bystander); m.evicted && p != nil && p.State != admin.Evicted {
		m.Fatalf("%s trusts a peer that it had evicted", m.name)
	}
	if len(m.cancelled) == 0 {
		return
	}
	for _, s := range m.queue() {
		if slices.Contains(m.cancelled, s.Id) {
			m.Fatalf("%s has %s in its queue again, though it was cancelled", m.name, s.Name)
		}
	}
}

// checkReceipts requires that a card which has lost power holds each file that it gave a receipt for.
func (m *machine) checkReceipts() {
	histories := map[*machine][]*adminv1.Transfer{}
	for t, n := range m.copies() {
		if n > 0 || t.everDestroyed || t.atPredecessor || t.preview || t.from.down() {
			continue
		}
		if _, asked := histories[t.from]; !asked {
			histories[t.from] = t.from.history()
		}
		if slices.ContainsFunc(histories[t.from], t.is) {
			m.Fatalf("%v has a receipt, and is not in the inbox", t)
		}
	}
}

// cutPowerAtRest requires that no session secret comes back which the node has used and replaced.
func (m *machine) cutPowerAtRest() {
	synctest.Wait()
	read := func() map[string][]byte {
		secrets := map[string][]byte{}
		for _, path := range m.list("data", "sessions") {
			content, err := os.ReadFile(path)
			m.must(err)
			secrets[path] = bytes.TrimRight(content, "\x00")
		}
		return secrets
	}
	before, finished := read(), !m.cutShort && !m.faulted && !m.dead.Load()
	m.cutPower()
	for path, secret := range read() {
		if finished && len(secret) > 0 && !bytes.Equal(secret, before[path]) {
			m.Fatalf("an earlier secret is back in %s", path)
		}
	}
}
