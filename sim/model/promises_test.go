package model

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"testing/synctest"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/queue"
	"github.com/edged/edged/storage/db"
)

// promises are what a node has told its operator is done.
type promises struct {
	record    uint64   // the lowest number that recordBucket may hold
	evicted   bool     // the bystander
	cancelled []string // jobs
}

var (
	recordBucket  = db.Vital("model record")
	ballastBucket = db.Plain("model ballast")
	recordKey     = []byte("n")
	bystander     = identity.ID{1} // a peer that has no machine
)

func (m *machine) checkPromises() {
	var record uint64
	m.must(m.node.DB().View(func(tx *db.Tx) error {
		record = tx.Number(recordBucket, recordKey)
		return nil
	}))
	if record < m.record {
		m.Fatalf("%s has gone back from record %d to %d", m.name, m.record, record)
	}
	if _, err := m.node.Peers().Trusted(bystander); err == nil && m.evicted {
		m.Fatalf("%s trusts a peer that it had evicted", m.name)
	}
	for _, s := range m.node.Queue().List() {
		if slices.Contains(m.cancelled, s.ID) {
			m.Fatalf("%s has %s in its queue again, though it was cancelled", m.name, s.Name)
		}
	}
}

// checkReceipts requires that a card which has lost power holds each file that it gave a receipt for.
func (m *machine) checkReceipts() {
	for t, n := range m.copies() {
		if n == 0 && !t.destroyed && t.job != nil && t.job.Status().State == queue.Delivered {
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

// cancel takes a file of send's out of the queue.
func (m *machine) cancel() {
	for _, s := range m.node.Queue().List() {
		i := slices.IndexFunc(m.transfers, func(t *transfer) bool { return t.from == m && t.folder == nil && t.is(s) })
		if i < 0 {
			continue
		}
		t, err := m.transfers[i], m.node.Queue().Cancel(s.ID)
		m.tell("%s cancels %v: %v", m.name, t, err)
		if t.promised, t.cancelled = false, true; err == nil && !m.dead.Load() {
			m.cancelled = append(slices.Clip(m.cancelled), s.ID)
		}
		return
	}
}

// changeRecords makes a few commits, perhaps as the disk fills, and often ends in a mishap.
func (m *machine) changeRecords() {
	for range 1 + m.rng.IntN(4) {
		if m.chance(0.4) {
			m.full, m.faulted = true, true
			m.disk.SetRoom(0)
		}
		pick(m.world, m.storeRecord, m.evictOrTrust, m.evictOrTrust, m.compact, m.rotate)()
	}
	if m.chance(0.5) {
		m.damageRecords(true, false)
	} else if m.chance(0.8) {
		m.cutPower()
	}
	m.makeRoom()
}

// insist repeats a change that fails, as an operator would, and reports whether it was made.
func (m *machine) insist(what string, change func() error) bool {
	for range 10 {
		err := change()
		if m.tell("%s %s: %v", m.name, what, err); err == nil {
			return !m.dead.Load()
		}
	}
	return false
}

func (m *machine) put(b db.Bucket, value []byte) bool {
	return m.insist(fmt.Sprint("stores ", len(value), " bytes"), func() error {
		return m.node.DB().Update(func(tx *db.Tx) error { tx.Put(b, recordKey, value); return nil })
	})
}

func (m *machine) storeRecord() {
	if m.put(recordBucket, binary.AppendUvarint(nil, m.record+1)) {
		m.record++
	}
}

func (m *machine) evictOrTrust() {
	store := m.node.Peers()
	p, unknown := store.Get(bystander)
	switch m.evicted = false; {
	case unknown != nil:
		m.insist("adds the bystander", func() error { return store.Add(peers.Peer{Name: "bystander", ID: bystander}) })
	case p.Evicted:
		m.insist("reinstates the bystander", func() error { return store.Reinstate(bystander) })
	default:
		m.evicted = m.insist("evicts the bystander", func() error { return store.Evict(bystander, "by the operator") })
	}
}

// compact frees so much of the database that one of the next commits shrinks its file.
func (m *machine) compact() {
	for _, size := range []int{3 << 20, 0, 1} {
		m.put(ballastBucket, make([]byte, size))
	}
	m.storeRecord()
}
