package db

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/edged/edged/crypto/identity"
)

// Backup writes the keys, the vital buckets and the kept ones. The keys are as
// in the database: encrypted only if there is a passphrase. Commits go on meanwhile.
func (d *DB) Backup(w io.Writer) error {
	kept := func(b Bucket) bool { return b.class().kept && b != plainSequences }
	// Sequences come last, so that they are not behind the records that they number.
	all := chain(d.stored(Bucket.vital), d.stored(kept), d.stored(func(b Bucket) bool { return b == plainSequences }))
	_, err := writeSnapshot(w, all, func(int64) []record { return nil })
	return err
}

// Restore puts a backup in place of the database in dir, on which no daemon may
// be running, and returns the node's ID. It refuses another node's folder.
// The passphrase is needed at the next Open, not here.
func Restore(dir string, backup io.Reader, opts Options) (id identity.ID, err error) {
	d, err := lockFolder(dir, opts)
	if err != nil {
		return id, err
	}
	defer func() { err = errors.Join(err, d.release()) }()
	err = d.install(func(put func(record) error) error {
		var found summary
		state, err := readBlocks(backup, func(r record) error { return cmp.Or(found.note(r), put(r)) })
		if err = cmp.Or(err, found.checkVersion()); err == nil && (!state.whole() || found.keys == nil) {
			err = errNoBackup
		}
		if err != nil {
			return fmt.Errorf("reading the backup: %w", err)
		}
		stored, err := parseKeys(found.keys)
		if owner := d.owner(); err == nil && !owner.IsZero() && owner != stored.ID {
			return fmt.Errorf("%s belongs to node %s and the backup to %s: move that folder away first, or choose another with --dir", d.dir, owner, stored.ID)
		}
		id = stored.ID
		return err
	})
	return id, err
}

var errNoBackup = errors.New("it is damaged or cut short, or is not a backup of edged")

// owner returns the ID of the node whose folder this is, from whatever still shows it.
func (d *DB) owner() identity.ID {
	line, _ := os.ReadFile(d.path(idFile))
	if id, err := identity.ParseID(strings.TrimSpace(string(line))); err == nil {
		return id
	}
	var found summary
	if _, _ = d.second.read(found.note); found.keys == nil {
		_, _ = readPages(d.path(dbFile), found.note)
	}
	stored, _ := parseKeys(found.keys)
	return stored.ID
}

// ChangePassphrase encrypts the keys in dir, on which no daemon may be running,
// with next in place of opts.Passphrase. An empty next leaves them unencrypted.
func ChangePassphrase(dir string, next []byte, opts Options) (err error) {
	d, err := lockFolder(dir, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.release()) }()
	if d.owner().IsZero() {
		return fmt.Errorf("%s holds no keys yet: start edged on it first, or name another folder with --dir", d.dir)
	}
	if err := d.start(opts.Passphrase); err != nil {
		return err
	}
	return d.relock(next)
}
