package daemon_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/storage/db"
)

func TestPingWaitsForAHungDatabaseButNotForAPeer(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		b.stop()
		a.send(b, "f", nil)
		start := time.Now()
		if a.Ping(); time.Since(start) > 0 {
			t.Errorf("it took %v", time.Since(start))
		}

		release := make(chan struct{})
		go func() { _ = a.DB().Update(func(*db.Tx) error { <-release; return nil }) }()
		synctest.Wait()
		var answered atomic.Bool
		go func() { a.Ping(); answered.Store(true) }()
		if synctest.Wait(); answered.Load() {
			t.Error("it answered while a commit hung")
		}
		close(release)
		eventually(t, "it answers", answered.Load)
	})
}
