package node

import (
	"errors"
	"testing"

	"github.com/edged/edged/storage/db"
)

func TestANodeWhoseDatabaseFailsSaysSoAndOpensAgain(t *testing.T) {
	options := Options{Dir: t.TempDir()}
	n, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	_ = n.daemon.DB().View(func(*db.Tx) error { return db.ErrDamaged })
	<-n.life.Done()
	if _, err := n.Status(); !errors.Is(err, ErrClosed) || !errors.Is(err, db.ErrDamaged) {
		t.Errorf("got %v", err)
	}
	_ = n.Close() // which may tell of the damage too

	again, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	defer again.Close()
	if _, err := again.Status(); err != nil || again.ID() != n.ID() {
		t.Errorf("%s came back as %s, with the error %v", n.ID(), again.ID(), err)
	}
}
