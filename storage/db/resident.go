package db

import (
	"sync/atomic"
	"syscall"

	bolt "go.etcd.io/bbolt"
)

// Each page that bbolt reads through its mapping counts as the daemon's memory
// from then on, and Linux maps the 64 KiB around it too.
const (
	maxResident = 4 << 20
	lookupCost  = 64 << 10
	scanCost    = 32 // for each byte: neighbouring leaves are half full, and anywhere in the file
)

// A residency estimates how much of the mapping is resident, and keeps that near maxResident.
type residency struct{ bytes atomic.Int64 }

// touch counts a read. Pages that it unmaps stay in the kernel's cache, and are
// mapped again when they are read. The open tx keeps the mapping in its place.
func (r *residency) touch(tx *bolt.Tx, cost int) {
	if tx.Size() <= maxResident || r.bytes.Add(int64(cost)) < maxResident {
		return
	}
	r.bytes.Store(0)
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
}
