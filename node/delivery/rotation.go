package delivery

import (
	"encoding/binary"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/storage/db"
)

// A new sealing key costs each sender about 2.5 KB, so a key's life is counted in
// contexts for each sender. A context is up to seal.ChainLength files.
const (
	keyLife = 5
	// maxKeyLife applies while a sender has not been seen since the last rotation.
	// The next one retires the key that it holds, and costs it a file sent in vain.
	maxKeyLife = 8 * keyLife
)

// keyUseBucket holds each sender's keyUse.
var keyUseBucket = db.Plain("key use v1")

// keyUse is how often a sender has used the latest key that it is known to hold.
type keyUse struct{ KeyCounter, Count uint64 }

func parseKeyUse(record []byte) (u keyUse) {
	_, _ = binary.Decode(record, binary.BigEndian, &u) // none is no use
	return u
}

func addKeyUse(tx *db.Tx, sender identity.ID, u keyUse) {
	switch before := parseKeyUse(tx.Get(keyUseBucket, sender[:])); {
	case before.KeyCounter > u.KeyCounter:
		return // a file that waited in a relay
	case before.KeyCounter == u.KeyCounter:
		u.Count += before.Count
	}
	record, _ := binary.Append(nil, binary.BigEndian, u) // which cannot fail for this type
	tx.Put(keyUseBucket, sender[:], record)
}

// countSingle counts seal.ChainLength attempts with key exchanges of their own as one context.
func (cs *Contexts) countSingle(sender identity.ID, keyCounter uint64) {
	cs.mu.Lock()
	u := cs.single[sender]
	if u.KeyCounter != keyCounter {
		u = keyUse{KeyCounter: keyCounter}
	}
	cs.single[sender] = keyUse{keyCounter, u.Count + 1}
	cs.mu.Unlock()
	if u.Count%seal.ChainLength == 0 {
		_ = cs.db.Update(func(tx *db.Tx) error { // or else the key lives a little longer
			addKeyUse(tx, sender, keyUse{keyCounter, min(u.Count, 1)})
			return nil
		})
	}
}

// RotationDue reports whether the sealing key has been used enough to be replaced.
func (x *Exchange) RotationDue() bool {
	keys := x.opt.DB
	current := keys.SealKey().Public().Counter()
	var uses, senders uint64
	life := uint64(keyLife)
	err := keys.View(func(tx *db.Tx) error {
		for _, record := range tx.Scan(keyUseBucket, nil) {
			switch u := parseKeyUse(record); {
			case u.KeyCounter == current:
				uses, senders = uses+u.Count, senders+1
			case keys.SealKeyFor(u.KeyCounter) != nil:
				life, senders = maxKeyLife, senders+1
			}
		}
		return nil
	})
	return err == nil && senders > 0 && uses >= life*senders
}
