package fleet_test

import (
	"bytes"
	"testing"

	"github.com/edged/edged/node/settings"
	"github.com/edged/edged/storage/db"
)

// storePlain turns the records of a bucket into those of version 1.
func (g *gateway) storePlain(bucket db.Bucket, label string) {
	records := 0
	must(g.t, g.DB().Update(func(tx *db.Tx) error {
		for key, value := range tx.Scan(bucket, nil) {
			plain, err := g.DB().StoreKey().Unwrap(label, value)
			if err != nil {
				return err
			}
			tx.Put(bucket, key, plain)
			records++
		}
		return nil
	}))
	if records == 0 {
		g.t.Fatalf("%s has nothing under %q", g.name, label)
	}
}

func TestSettingsThatWereStoredPlainStillOpen(t *testing.T) {
	w := newSite(t)
	c := w.camera("cam")
	w.watch(c, "@hubs")
	w.awaitSettings("cam", settings.Applied)
	w.owner.storePlain(db.Vital("settings files v1"), "settings file v2")
	if text, _, err := w.owner.Settings().Show("cam"); err != nil || !bytes.Contains(text, []byte(c.folder)) {
		t.Errorf("the file is shown as %q: %v", text, err)
	}
	w.owner.stop() // so that it cannot send them again
	c.storePlain(db.Vital("settings messages"), "stored message v2")
	c.stop()
	if c.start(); len(c.Watcher().List()) != 1 {
		t.Errorf("the watches are %v", c.Watcher().List())
	}
}
