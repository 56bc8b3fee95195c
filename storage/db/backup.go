package db

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/edged/edged/crypto/identity"
)

// maxBackup is far more than any backup takes.
const maxBackup = 256 << 20

// Backup writes the keys and the vital buckets. The keys are as in the
// database: encrypted only if there is a passphrase.
func (d *DB) Backup(w io.Writer) error {
	content, err := snapshot(d.bolt)
	if err != nil {
		return d.noteDamage(err)
	}
	_, err = w.Write(content)
	return err
}

// Restore puts a backup in place of the database in dir, on which no daemon may
// be running, and returns the node's ID. It refuses another node's folder.
// The passphrase is needed at the next Open, not here.
func Restore(dir string, backup io.Reader, opts Options) (id identity.ID, err error) {
	content, err := io.ReadAll(io.LimitReader(backup, maxBackup))
	if err != nil {
		return id, fmt.Errorf("reading the backup: %w", err)
	}
	records, err := parseCopy(content)
	if err == nil {
		err = checkVersion(latestNumber(records, versionKey))
	}
	if err != nil {
		return id, fmt.Errorf("reading the backup: %w", err)
	}
	stored, err := parseKeys(latest(records, nodeBucket, keysKey))
	if err != nil {
		return id, err
	}
	d, err := lockFolder(dir, opts)
	if err != nil {
		return id, err
	}
	defer func() { err = errors.Join(err, d.release()) }()
	if owner := d.owner(); !owner.IsZero() && owner != stored.ID {
		return id, fmt.Errorf("%s belongs to node %s and the backup to %s: move that folder away first, or choose another with --dir", d.dir, owner, stored.ID)
	}
	// The copy goes first: left as it is, it would show the restored database to be behind.
	if err := d.fs.WriteFile(d.path(copyFile), content); err != nil {
		return id, err
	}
	return stored.ID, d.rebuild(records)
}

// owner returns the ID of the node whose folder this is, from whatever still shows it.
func (d *DB) owner() identity.ID {
	line, _ := os.ReadFile(d.path(idFile))
	if id, err := identity.ParseID(strings.TrimSpace(string(line))); err == nil {
		return id
	}
	content, _ := os.ReadFile(d.path(copyFile))
	records, _ := parseCopy(content)
	stored, _ := parseKeys(latest(records, nodeBucket, keysKey))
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
	if err := d.load(opts.Passphrase); err != nil {
		return err
	}
	return d.relock(next)
}
