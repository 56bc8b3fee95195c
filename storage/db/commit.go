package db

import (
	"cmp"
	"errors"
	"runtime"
	"slices"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// maxGroup is the most updates that share a commit.
const maxGroup = 512

type update struct {
	change func(*Tx) error
	err    error
	done   chan struct{}
}

// View calls read with a view of the last commit.
func (d *DB) View(read func(*Tx) error) error {
	err := d.bolt.View(func(b *bolt.Tx) error {
		tx := &Tx{bolt: b}
		err := read(tx)
		return cmp.Or(tx.err, err)
	})
	if errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return ErrClosed
	}
	return d.noteDamage(err)
}

// Update calls change once, on another goroutine, and returns when its writes
// are synced. An error from change undoes its writes alone. After an error
// from the disk, they may or may not have been made. change must be quick,
// and must not call View or Update.
func (d *DB) Update(change func(*Tx) error) error {
	u := &update{change: change, done: make(chan struct{})}
	select {
	case d.updates <- u:
		<-u.done
		return d.noteDamage(u.err)
	case <-d.closing:
		return ErrClosed
	}
}

// commitLoop commits together all the updates that came during the last
// commit. A lone update thus waits for nothing, and busy times cost few syncs.
func (d *DB) commitLoop() {
	defer close(d.stopped)
	for {
		select {
		case <-d.closing:
			return
		case u := <-d.updates:
			group := d.gather(u)
			err := d.commit(group)
			for _, u := range group {
				u.err = cmp.Or(u.err, err)
				close(u.done)
			}
		}
	}
}

func (d *DB) gather(first *update) []*update {
	runtime.Gosched() // let those who are about to update join
	group := []*update{first}
	for len(group) < maxGroup {
		select {
		case u := <-d.updates:
			group = append(group, u)
		default:
			return group
		}
	}
	return group
}

func (d *DB) commit(group []*update) error {
	b, err := d.bolt.Begin(true)
	if err != nil {
		return err
	}
	defer guard(b.Rollback) //nolint:errcheck // It fails after a commit.

	var vital []record
	changed := false
	for _, u := range group {
		tx := &Tx{bolt: b}
		err := u.change(tx)
		if errors.Is(tx.err, ErrDamaged) {
			return tx.err
		}
		if u.err = cmp.Or(tx.err, err); u.err == nil {
			changed = changed || len(tx.undo) > 0
			vital = append(vital, tx.done...)
			continue
		}
		for _, r := range slices.Backward(tx.undo) {
			if err := guard(func() error { return store(b, r) }); err != nil {
				return err
			}
		}
	}
	if !changed {
		return nil
	}
	if len(vital) > 0 {
		tx := &Tx{bolt: b}
		tx.PutNumber(nodeBucket, commitsKey, tx.Number(nodeBucket, commitsKey)+1)
		if tx.err != nil {
			return tx.err
		}
		vital = append(vital, tx.done...)
	}
	if err := d.fs.Commit(d.path(dbFile), func() error { return guard(b.Commit) }); err != nil {
		d.second.abandon()
		return err
	}
	// The commit stands without the second copy, or a full disk could never be
	// emptied. The next commit tries again.
	failedBefore := d.second.failing
	if err := d.second.follow(d.bolt, vital); err != nil && !failedBefore {
		d.log.Warn("the database's second copy is behind", "error", d.noteDamage(err))
	}
	return nil
}
