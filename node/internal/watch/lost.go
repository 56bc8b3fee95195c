package watch

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/edged/edged/node/internal/outbox"
)

// retakeLost marks as owed again the folder's files that the queue or a peer has
// lost. The queue lists them until they are added again, so a failure here is
// made good at the next start.
func (f *folder) retakeLost() {
	lost, err := f.opt.Outbox.Lost()
	if err != nil {
		f.opt.Log.Warn("cannot tell which files were lost", "err", err)
	}
	for batch := range slices.Chunk(lost, batchSize) {
		changed := map[string]*file{}
		for _, transfer := range batch {
			rel, ok := f.relOf(transfer)
			if !ok {
				continue
			}
			if kept := f.files[keptName(rel, 1)]; kept != nil && kept.holds(transfer.SHA256) {
				rel = kept.rel
			}
			known := cmp.Or(changed[rel], f.files[rel])
			if known == nil {
				known = &file{rel: rel}
				known.record, _, _ = f.loadRecord(rel)
			}
			if !known.holds(transfer.SHA256) {
				continue // another version, or a file of another folder with this name
			}
			known.jobs = slices.DeleteFunc(known.jobs, func(job awaited) bool {
				s := job.Status()
				return s.Peer == transfer.Peer && s.State.Final()
			})
			to, _ := f.recipientOf(transfer)
			known.owed = append(without(known.owed, to), to)
			changed[rel] = known
		}
		if len(changed) > 0 {
			_ = f.save(slices.Collect(maps.Values(changed)))
			f.scanSoon()
		}
	}
}

// relOf returns the path that a transfer's file has if it is from this folder.
func (f *folder) relOf(transfer outbox.Status) (rel string, ok bool) {
	rel, ok = strings.CutPrefix(transfer.Name, f.name("")+"/")
	_, isRecipient := f.recipientOf(transfer)
	return rel, ok && isRecipient
}
