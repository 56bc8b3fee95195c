package model

import (
	"encoding/binary"
	"fmt"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/db"
)

var (
	recordBucket  = db.Vital("model record")
	ballastBucket = db.Plain("model ballast")
	recordKey     = []byte("n")
	bystander     = identity.ID{1}.String() // a peer that has no machine
)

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

func (m *machine) storedRecord() (record uint64) {
	m.mustRead(m.node.DB().View(func(tx *db.Tx) error {
		record = tx.Number(recordBucket, recordKey)
		return nil
	}))
	return record
}

func (m *machine) evictOrTrust() {
	p := m.peer(bystander)
	switch m.evicted = false; {
	case p == nil:
		m.insist("adds the bystander", func() error {
			return errorOf(m.api.AddPeer(m.ctx, &adminv1.AddPeerRequest{Name: "bystander", Id: bystander}))
		})
	case p.State == admin.Evicted:
		m.insist("reinstates the bystander", func() error {
			return errorOf(m.api.ReinstatePeer(m.ctx, &adminv1.ReinstatePeerRequest{Peer: bystander}))
		})
	default:
		m.evicted = m.insist("evicts the bystander", func() error {
			return errorOf(m.api.EvictPeer(m.ctx, &adminv1.EvictPeerRequest{Peer: bystander, Reason: "by the operator"}))
		})
	}
}

// compact frees so much of the database that one of the next commits shrinks its file.
func (m *machine) compact() {
	for _, size := range []int{3 << 20, 0, 1} {
		m.put(ballastBucket, make([]byte, size))
	}
	m.storeRecord()
}

func (m *machine) rotate() {
	if res, err := m.api.RotateKey(m.ctx, &adminv1.RotateKeyRequest{}); err == nil && !m.dead.Load() {
		m.key = res.KeyCounter
	}
}
