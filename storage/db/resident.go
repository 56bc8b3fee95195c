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

// A residency keeps the resident part of the mapping near maxResident.
type residency struct {
	read   atomic.Int64 // the most that reads have mapped since the last look
	faults atomic.Int64 // of the process, when the pages were last unmapped
}

// touch counts a read. Pages that it unmaps stay in the kernel's cache, and are
// mapped again when they are read. The open tx keeps the mapping in its place.
func (r *residency) touch(tx *bolt.Tx, cost int) {
	if tx.Size() <= maxResident || r.read.Add(int64(cost)) < maxResident/2 {
		return
	}
	r.read.Store(0)
	// Most reads find their pages mapped already. Only a page fault maps more.
	faults := pageFaults()
	if (faults-r.faults.Load())*lookupCost < maxResident/2 {
		return
	}
	r.faults.Store(faults)
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
}

func pageFaults() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return int64(usage.Minflt) + int64(usage.Majflt)   //nolint:unconvert // They have 32 bits on ARMv6.
}
