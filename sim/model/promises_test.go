package model

import (
	"bytes"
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
	for range 1 + m.rng.IntN(5) {
		if m.chance(0.15) {
			m.full, m.faulted = true, true
			m.disk.SetRoom(0)
		}
		pick(m.world, m.storeRecord, m.storeRecord, m.evictOrTrust, m.evictOrTrust, m.compact, m.rotate)()
	}
	if m.chance(0.3) {
		m.damageRecords(true, false)
	} else if m.chance(0.5) {
		m.cutPower()
	}
	m.makeRoom()
}

func (m *machine) storeRecord() {
	next := m.record + 1
	err := m.node.DB().Update(func(tx *db.Tx) error {
		tx.PutNumber(recordBucket, recordKey, next)
		return nil
	})
	if m.tell("%s stores record %d: %v", m.name, next, err); err == nil && !m.dead.Load() {
		m.record = next
	}
}

func (m *machine) evictOrTrust() {
	store := m.node.Peers()
	p, err := store.Get(bystander)
	switch m.evicted = false; {
	case err != nil:
		err = store.Add(peers.Peer{Name: "bystander", ID: bystander})
	case p.Evicted:
		err = store.Reinstate(bystander)
	default:
		err = store.Evict(bystander, "by the operator")
		m.evicted = err == nil && !m.dead.Load()
	}
	m.tell("%s has the bystander evicted=%v: %v", m.name, m.evicted, err)
}

// compact frees so much of the database that one of the next commits shrinks its file.
func (m *machine) compact() {
	for _, size := range []int{3 << 20, 0, 0} {
		_ = m.node.DB().Update(func(tx *db.Tx) error { // a failing disk is part of the test
			tx.Put(ballastBucket, recordKey, make([]byte, size))
			return nil
		})
	}
	m.storeRecord()
}
