package daemon_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/consumer"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/preview"
)

// backUp returns a function that restores the backup over the gateway's data folder, and starts it.
func (g *gateway) backUp() (restore func()) {
	var backup bytes.Buffer
	must(g.w.t, g.DB().Backup(&backup))
	return func() {
		g.stop()
		_, err := db.Restore(g.opt.Dir, &backup, db.Options{})
		must(g.w.t, err)
		g.start()
	}
}

func TestRestoreHandsAConsumerOnlyWhatItHadNotHad(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		send := func(name, content string, modified int64) {
			r := request(b, name, []byte(content))
			r.ModTime = time.Unix(modified, 0)
			delivered(t, a.add(r))
		}
		c := consumer.Consumer{Name: "c"}
		send("handled", "1", 1)
		send("reused", "2", 2)
		handled(t, b.consume(c, nil)(), "handled", "reused")
		send("waiting", "3", 3)
		restore := b.backUp()
		_, err := b.Inbox().Remove("a/reused")
		must(t, err)
		send("reused", "X", 2) // only its content tells it from the first
		send("later", "4", 4)
		restore()
		handled(t, b.consume(c, nil)(), "waiting", "reused", "later")
		b.restart()
		handled(t, b.consume(c, nil)())
	})
}

func TestBatchesThatWaitedAreHandledAfterARestore(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		c := consumer.Consumer{Name: "c", Batches: true, Delete: true}
		b.consume(c, nil)()
		a.deliverBatch(b, "before", 2)
		restore := b.backUp()
		a.deliverBatch(b, "after", 3)
		restore()
		b.consume(consumer.Consumer{Name: "other", Delete: true}, nil)()
		if n := len(b.files()); n != 7 {
			t.Errorf("%d of 7 files are left before the batches were handled", n)
		}
		handled(t, b.consume(c, nil)(), "before.sha256", "after.sha256")
		b.holds(nil)
	})
}

func TestConsumerWhosePlaceThisInboxNeverGaveMissesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		delivered(t, a.send(b, "f", []byte("f")))
		must(t, b.DB().Update(func(tx *db.Tx) error {
			tx.Put(db.Vital("consumers v1"), []byte("c"), []byte(`{"after":900,"delete":true}`))
			return nil
		}))
		b.restart()
		time.Sleep(time.Minute)
		handled(t, b.consume(consumer.Consumer{Name: "c", Delete: true}, nil)(), "f")
	})
}

func TestRestoreListsNoPreviewThatIsNotThere(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		offers := func() map[string]preview.Offer {
			all := map[string]preview.Offer{}
			for o, err := range b.Offers().All() {
				must(t, err)
				all[o.Name] = o
			}
			return all
		}
		for i, name := range []string{"there", "lost", "fetched"} {
			r := request(b, name, picture(uint64(i), 400, 300))
			r.Preview, r.ModTime = true, time.Unix(1e9, 0)
			job := a.add(r)
			eventually(t, "it is offered", func() bool { return job.Status().State == outbox.Offered })
		}
		restore := b.backUp()
		delivered(t, a.send(b, "fetched", picture(2, 400, 300)))
		must(t, os.Remove(offers()["lost"].Path))
		a.stop()
		restore()
		got := offers()
		if _, err := os.Stat(got["there"].Path); err != nil || got["lost"].Name == "" || got["lost"].Path != "" || len(got) != 2 {
			t.Errorf("the previews are %+v", got)
		}
	})
}

func (g *gateway) deliverBatch(to *gateway, name string, files byte) {
	g.addMembers(to, folder(name, files))
	delivered(g.w.t, g.addManifest(to, name, folder(name, files)))
}

func TestBatchThatLacksAFileIsNeitherHandledNorDeleted(t *testing.T) {
	for _, running := range []bool{false, true} {
		t.Run(fmt.Sprint("its manifest goes while the consumer runs: ", running), func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				a, b := w.pair()
				c := consumer.Consumer{Name: "c", Batches: true, Delete: true}
				b.consume(c, nil)()
				a.deliverBatch(b, "torn", 3)
				a.deliverBatch(b, "whole", 2)
				must(t, os.Remove(filepath.Join(b.Inbox().Dir(), "a/torn/1")))
				stop := b.consume(c, nil)
				if problem := b.consumerProblem("c"); !strings.Contains(problem, "torn/1") {
					t.Errorf("the problem is %q", problem)
				}
				if !running {
					handled(t, stop())
				}
				_, _ = b.Inbox().Remove("a/torn.sha256")
				if !running {
					stop = b.consume(c, nil)
				}
				time.Sleep(time.Minute)
				handled(t, stop(), "whole.sha256")
				b.holds(map[string][]byte{"a/torn/0": noise(0, 500), "a/torn/2": noise(2, 500)})
			})
		})
	}
}
