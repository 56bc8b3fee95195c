package db

import (
	"bytes"
	"maps"
	"sync"
)

// deferred is the records that wait for a commit. A nil value deletes.
type deferred struct {
	mu      sync.Mutex
	records map[recordKey][]byte
}

// PutLater stores a value, or deletes it if that is nil, with the next commit that
// is made anyway, or at Sync or Close. Until then readers see the old one, and a power cut loses it.
func (d *DB) PutLater(b Bucket, key, value []byte) { d.putLater(record{b, key, value}) }

func (d *DB) putLater(records ...record) {
	d.later.mu.Lock()
	defer d.later.mu.Unlock()
	for _, r := range records {
		d.later.records[recordKey{r.bucket, string(r.key)}] = bytes.Clone(r.value)
	}
}

// Sync commits what PutLater was given. It costs nothing if that changes nothing.
func (d *DB) Sync() error { return d.submit(syncUpdate()) }

func syncUpdate() *update { return &update{change: func(*Tx) error { return nil }, sync: true} }

// write makes the changes in tx. Once they are committed, done forgets them.
func (l *deferred) write(tx *Tx) (done func()) {
	l.mu.Lock()
	written := maps.Clone(l.records)
	l.mu.Unlock()
	for k, value := range written {
		tx.change(k.bucket, []byte(k.key), value)
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		maps.DeleteFunc(l.records, func(k recordKey, value []byte) bool {
			old, ok := written[k]
			return ok && sameValue(old, value)
		})
	}
}
