package db

import (
	"cmp"
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// maxGroup is the most updates that share a commit. In a large file each has
// pages of its own, which are all resident during the commit, so fewer do.
const maxGroup, maxGroupIfLarge, largeFile = 512, 16, 32 << 20

type update struct {
	change func(*Tx) error // nil closes the database
	sync   bool            // it commits what waits in later, even if nothing else changes
	err    error
}

// View calls read with a view of the last commit. No commit waits for it, so read may take any lock.
func (d *DB) View(read func(*Tx) error) error {
	file := d.startRead()
	if file == nil {
		return ErrClosed
	}
	defer file.readers.Done()
	return d.noteFailure(file.View(func(b *bolt.Tx) error {
		tx := d.newTx(file, b)
		err := read(tx)
		return cmp.Or(tx.err, err)
	}))
}

func (d *DB) newTx(file *mapping, b *bolt.Tx) *Tx { return &Tx{bolt: b, file: file, pages: &d.pages} }

// Update calls change once, perhaps on another goroutine, and returns when its
// writes are synced. An error from change undoes its writes alone. After an error
// from the disk, they may or may not have been made. change must be quick. It
// must not call View or Update, nor take a lock that anyone holds while calling Update.
func (d *DB) Update(change func(*Tx) error) error { return d.submit(&update{change: change}) }

// submit commits u together with all the updates that came during the last
// commit. A lone update thus waits for nothing, and busy times cost few syncs.
func (d *DB) submit(u *update) error {
	_ = d.commits.Join("", u, d.commitAll) // each update has its own error
	return d.noteFailure(u.err)
}

func (d *DB) commitAll(updates []*update) error {
	closer := slices.IndexFunc(updates, func(u *update) bool { return u.change == nil })
	changes := slices.DeleteFunc(slices.Clone(updates), func(u *update) bool { return u.change == nil })
	if closer >= 0 {
		changes = append(changes, syncUpdate()) // whoever needs to know its result calls Sync
	}
	limit := maxGroup
	if d.size > largeFile {
		limit = maxGroupIfLarge
	}
	for group := range slices.Chunk(changes, limit) {
		err := ErrClosed
		if !d.closed {
			err = d.commit(group)
		}
		for _, u := range group {
			u.err = cmp.Or(u.err, err)
		}
	}
	if closer < 0 && !d.closed {
		d.topUpHeadroom()
	}
	if closer >= 0 && !d.closed {
		d.closed = true
		d.markClosed()
		updates[closer].err = d.release()
	}
	return nil
}

func (d *DB) commit(group []*update) error {
	if err := d.syncRename(); err != nil {
		return err
	}
	b, err := d.file.Begin(true)
	if err != nil {
		return err
	}
	defer guard(b.Rollback) //nolint:errcheck // It fails after a commit.

	early := d.newTx(d.file, b)
	forgetDeferred := d.later.write(early)
	if early.err != nil {
		return early.err
	}
	vital, changes := early.done, 0
	for _, u := range group {
		if u.sync {
			changes += len(early.undo)
		}
		tx := d.newTx(d.file, b)
		tx.copyFailing = d.second.failing
		err := u.change(tx)
		if errors.Is(tx.err, ErrDamaged) {
			return tx.err
		}
		if u.err = cmp.Or(tx.err, err); u.err == nil {
			changes += len(tx.undo)
			vital = append(vital, tx.done...)
			continue
		}
		for _, r := range slices.Backward(tx.undo) {
			if err := guard(func() error { return store(b, r) }); err != nil {
				return err
			}
		}
	}
	if changes == 0 {
		return nil
	}
	if len(vital) > 0 {
		tx := d.newTx(d.file, b)
		tx.AddNumber(nodeBucket, commitsKey, 1)
		if tx.err != nil {
			return tx.err
		}
		vital = append(vital, tx.done...)
	}
	if err := d.fs.Commit(d.path(dbFile), func() error { return guard(b.Commit) }); err != nil {
		d.second.abandon()
		// If bbolt could not map the grown file, it has none mapped now. A view shows that.
		_ = d.View(func(*Tx) error { return nil })
		return err
	}
	forgetDeferred()
	_ = d.View(func(tx *Tx) error { // the commit has read each page that it replaced
		d.size = tx.bolt.Size()
		d.pages.touch(tx.bolt, min(changes, maxResident/lookupCost)*lookupCost)
		return nil
	})
	d.compactIfDue()
	// The commit stands without the second copy, or a full disk could never be
	// emptied. The next commit tries again.
	failedBefore := d.second.failing
	err = d.second.follow(d.stored(Bucket.vital), vital)
	if err != nil && !failedBefore {
		d.log.Warn("the database's second copy is behind", "error", err)
	}
	if err != nil && changesGuarded(vital) {
		return d.second.markBehind() // or else a repair could trust what this has revoked
	}
	return nil
}
