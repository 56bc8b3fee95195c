package daemon_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/internal/manifest"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/consumer"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
)

func folder(name string, files byte) map[string][]byte {
	all := map[string][]byte{}
	for i := range files {
		all[fmt.Sprint(name, "/", i)] = noise(i, 500)
	}
	return all
}

func (g *gateway) addMembers(to *gateway, files map[string][]byte) (jobs []*outbox.Job) {
	for name, content := range files {
		r := request(to, name, content)
		r.Batch = inbox.Member
		jobs = append(jobs, g.add(r))
	}
	return jobs
}

func (g *gateway) addManifest(to *gateway, name string, files map[string][]byte) *outbox.Job {
	return g.add(g.manifest(to, name, files))
}

func (g *gateway) manifest(to *gateway, name string, files map[string][]byte) outbox.Request {
	var entries []manifest.Entry
	for name, content := range files {
		entries = append(entries, manifest.Entry{Name: name, SHA256: sha256.Sum256(content)})
	}
	text, err := manifest.Format(entries)
	must(g.w.t, err)
	r := request(to, name+manifest.Suffix, text)
	r.Batch = inbox.Manifest
	return r
}

func (g *gateway) lastArrival() inbox.Arrival {
	latest, err := g.Inbox().Latest(1)
	must(g.w.t, err)
	return latest[0]
}

func TestTagsAndTimeArriveAfterARestart(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		b.stop()
		r := request(b, "f", []byte("x"))
		r.Tags, r.ModTime = map[string]string{"site": "Zürich, \"north\"\n", "empty": ""}, time.Unix(1e9, 7)
		a.add(r)
		a.restart()
		b.start()
		a.drain()
		if got := b.lastArrival(); !maps.Equal(got.Tags, r.Tags) || !got.ModTime.Equal(r.ModTime) {
			t.Errorf("it arrived with %q and %v", got.Tags, got.ModTime)
		}
	})
}

func TestManifestArrivesLastAndItsReceiptCoversTheFolder(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		files := folder("ct", 70)
		files["ct/large"], files["ct/odd\\\n"] = noise(9, 1<<20), []byte("odd")
		// One was sent before by itself, and lies under another name.
		delivered(t, a.send(b, "ct/0", []byte("another")))
		delivered(t, a.send(b, "ct/0", files["ct/0"]))
		b.stop()
		a.addMembers(b, files)
		job := a.addManifest(b, "ct", files)
		must(t, a.Outbox().SetPriority(job.Status().ID, outbox.Urgent))
		b.start()
		s := delivered(t, job)

		m := b.lastArrival()
		members, err := b.Inbox().Members(m)
		if err != nil || m.Batch != inbox.Manifest || len(members) != len(files) {
			t.Fatalf("%s came last, with %d members: %v", m.Name, len(members), err)
		}
		receipt, err := a.Outbox().Receipt(s.ID)
		must(t, err)
		v, err := delivery.VerifyReceipt(receipt)
		must(t, err)
		if len(v.Batch.Files) != len(files) || v.Batch.Folder != "ct" || m.Time.Sub(v.Batch.Claimed).Abs() > time.Second {
			t.Errorf("the receipt is for %d files in %s, at %v", len(v.Batch.Files), v.Batch.Folder, v.Batch.Claimed)
		}
		e := new(peerv1.ExportedReceipt)
		must(t, proto.Unmarshal(receipt, e))
		e.Manifest = bytes.Replace(e.Manifest, []byte("ct/large"), []byte("ct/other"), 1)
		changed, err := proto.Marshal(e)
		must(t, err)
		if _, err := delivery.VerifyReceipt(changed); err == nil {
			t.Error("a receipt with a changed list verifies")
		}
	})
}

func TestBatchCompletesThoughItsFilesWereTakenAway(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		stop, files := b.consume(consumer.Consumer{Name: "c", Delete: true}, nil), folder("ct", 3)
		a.addMembers(b, files)
		a.drain()
		stop()
		b.holds(nil)
		delivered(t, a.addManifest(b, "ct", files))
	})
}

func TestConsumerGetsABatchInOneFolderThoughItsSenderWasRenamed(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		stop, files := b.consume(consumer.Consumer{Name: "c", Batches: true}, nil), folder("ct", 1)
		delivered(t, a.addMembers(b, files)[0])
		must(t, b.Peers().Update(a.ID(), func(p *peers.Peer) { p.Name = "gate" }))
		refused := ends(t, a.addManifest(b, "ct", files), outbox.Failed)
		if !strings.Contains(refused.Err, delivery.MemberGone) {
			t.Errorf("it failed with %q", refused.Err)
		}
		r := request(b, "ct/0", files["ct/0"])
		r.Batch, r.Again = inbox.Member, true
		delivered(t, a.add(r))
		delivered(t, a.addManifest(b, "ct", files))
		handled(t, stop(), "ct.sha256")
		if members, err := b.Inbox().Members(b.lastArrival()); err != nil || len(members) != 1 || members[0].Path != "gate/ct/0" {
			t.Errorf("the batch has %v: %v", members, err)
		}
	})
}

func TestFilesThatAreSentAgainAreKeptForTheirManifest(t *testing.T) {
	for _, deleter := range []string{"consumer", "retention"} {
		inBubble(t, func(t *testing.T, w *world) {
			a, b := w.pair(setting(func(c *config.Config) { c.InboxRetention = 3000 }))
			c, files := consumer.Consumer{Name: "c", Batches: true, Delete: deleter == "consumer"}, folder("ct", 2)
			b.consume(c, nil)()
			a.addMembers(b, files)
			delivered(t, a.addManifest(b, "ct", files))
			for name, content := range files {
				r := request(b, name, content)
				r.Batch, r.Again = inbox.Member, true
				delivered(t, a.add(r))
			}
			handled(t, b.consume(c, nil)(), "ct.sha256")
			if deleter == "retention" {
				delivered(t, a.send(b, "large", noise(9, 2900)))
			}
			files["ct/new"] = []byte("new")
			a.addMembers(b, map[string][]byte{"ct/new": files["ct/new"]})
			delivered(t, a.addManifest(b, "ct", files))
			if handled(t, b.consume(c, nil)(), "ct.sha256"); c.Delete {
				b.holds(nil)
			}
		})
	}
}

func TestAFileThatIsSentAgainOverARelayIsNotLeftBehindByItsManifest(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var lose atomic.Bool
		a, b, _ := w.connect(true, meddling(nil, func(m *peerv1.Message) *peerv1.Message {
			if m.GetParcel() != nil && lose.Swap(false) {
				return nil
			}
			return m
		}))
		c, files := consumer.Consumer{Name: "c", Batches: true, Delete: true}, folder("ct", 2)
		b.consume(c, nil)()
		a.addMembers(b, files)
		a.drain()
		lose.Store(true)
		member, list := request(b, "ct/0", files["ct/0"]), a.manifest(b, "ct", files)
		member.Batch, member.Again, list.Again = inbox.Member, true, true
		a.add(member)
		a.add(list)
		time.Sleep(time.Minute)
		must(t, a.Outbox().PeerReturned(b.id)) // since this relay cannot say what it has lost
		a.drain()
		handled(t, b.consume(c, nil)(), "ct.sha256")
		b.holds(nil)
	})
}

// After a mishap at the receiver, the sender names the batch's files as lost. Only the receiver knows whether they are.
func TestReceiverThatWentBackDecidesWhetherABatchIsWhole(t *testing.T) {
	for _, keepsFiles := range []bool{true, false} {
		inBubble(t, func(t *testing.T, w *world) {
			a, b := w.pair()
			goBack := b.backUp()
			if !keepsFiles {
				b.stop()
				putBack := b.copyFolder()
				b.start()
				goBack = func() { putBack(); b.start() }
			}
			files := folder("study", 2)
			for _, j := range a.addMembers(b, files) {
				delivered(t, j)
			}
			goBack()
			j := a.addManifest(b, "study", files)
			eventually(t, "the manifest has its answer", func() bool { s := j.Status().State; return s == outbox.Delivered || s == outbox.Failed })
			if s := j.Status(); (s.State == outbox.Delivered) != keepsFiles {
				t.Errorf("the receiver has the files: %v, and the manifest is %v: %s", keepsFiles, s.State, s.Err)
			}
			a.hasLost("study/0", "study/1")
		})
	}
}

func TestBatchThatLacksAFileIsNeverSignedFor(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.MaxFileSize = 1000 }))
		files := folder("ct", 2)
		a.addMembers(b, files)
		files["ct/1"] = []byte("never sent")
		if s := ends(t, a.addManifest(b, "ct", files), outbox.Failed); !strings.Contains(s.Err, "ct/1") {
			t.Errorf("it failed with %q", s.Err)
		}
		files = map[string][]byte{"mr/large": noise(1, 2000)}
		a.addMembers(b, files)
		if s := ends(t, a.addManifest(b, "mr", files), outbox.Failed); !strings.Contains(s.Err, "mr/large") {
			t.Errorf("it failed with %q", s.Err)
		}
		if n := len(b.files()); n != 2 {
			t.Errorf("the inbox has %d files", n)
		}
		a.trusts(b)
	})
}
