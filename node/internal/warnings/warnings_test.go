package warnings

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/storage/db"
)

func TestLatestWarningsOutlastARestartAndCostNoWriteOfTheirOwn(t *testing.T) {
	dir, changes := t.TempDir(), 0
	files := &durable.FS{Size: 6 << 20, Intercept: func(_ *durable.Change, apply func() error) error { changes++; return apply() }}
	start := func() (*Log, *slog.Logger, *db.DB) {
		l := New(time.Now)
		log := slog.New(l.Handler())
		log.Error("before the database is open")
		store, err := db.Open(dir, db.Options{FS: files})
		if err != nil {
			t.Fatal(err)
		}
		if err := l.Keep(store); err != nil {
			t.Fatal(err)
		}
		return l, log, store
	}
	_, log, store := start()
	before := changes
	for i := range 3 * Kept {
		log.Warn("one of many", "i", i)
		log.With("peer", "hub").Warn("the same", "long", strings.Repeat("é", maxText))
		log.Info("no warning")
	}
	if changes != before {
		t.Errorf("logging has made %d changes to the disk", changes-before)
	}
	if err := store.Close(); err != nil {
		t.Fatal(err)
	}

	l, _, store := start()
	defer store.Close()
	list := l.List()
	if len(list) != Kept || list[0].Text != "before the database is open" || list[0].Run != store.Run() {
		t.Fatalf("the log has %d warnings, and begins with %+v", len(list), list[0])
	}
	if same := list[1]; same.Count != 3*Kept || len(same.Text) > maxText || same.Run != store.Run()-1 {
		t.Errorf("the repeated one is %+v", same)
	}
	for i, w := range list[2:] {
		if want := fmt.Sprint("one of many: i=", 3*Kept-1-i); w.Text != want {
			t.Fatalf("got %q, want %q", w.Text, want)
		}
	}
}

func TestLoginsAndQueriesAreNotKept(t *testing.T) {
	l := New(time.Now)
	for _, url := range []string{"http://admin:hunter2@cam/now.jpg", "https://cam/now.jpg?pwd=hunter2", "http://a:x@hunter2?@cam/now.jpg?t=hunter2"} {
		slog.New(l.Handler()).Warn("no picture", "camera", url, "err", errors.New(`Get "`+url+`": refused`))
		if text := l.List()[0].Text; strings.Contains(text, "hunter2") || !strings.Contains(text, `cam/now.jpg": refused`) {
			t.Error(text)
		}
	}
}
