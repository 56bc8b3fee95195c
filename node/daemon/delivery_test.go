package daemon_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

func TestFilesArriveBothWays(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		atA, atB := map[string][]byte{}, map[string][]byte{}
		for i, content := range [][]byte{{}, {7}, noise(1, 64<<10), noise(2, 64<<10+1), noise(3, 3<<20), picture(1, 100, 70)} {
			name := fmt.Sprintf("folder/%d", i)
			a.send(b, name, content)
			b.send(a, name, content)
			atB["a/"+name], atA["b/"+name] = content, content
		}
		a.drain()
		b.drain()
		a.holds(atA)
		b.holds(atB)
	})
}

func TestNamesStayInsideTheInbox(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		names := []string{"../x", "../../x", "/x", "d/../../../x", `..\x`, "..", "x\x00y", "\xff\xfe", "é 日本.JPG", strings.Repeat("n", 1000)}
		for i, name := range names {
			delivered(t, a.send(b, name, noise(byte(i), 10)))
		}
		files := b.files()
		for path := range files {
			if !strings.HasPrefix(path, "a/") {
				t.Errorf("%q is outside its sender's folder", path)
			}
		}
		if len(files) != len(names) {
			t.Errorf("the inbox has %d of %d files", len(files), len(names))
		}
	})
}

func TestTamperedFramesNeverReachTheInbox(t *testing.T) {
	t.Parallel()
	type parcels = []*peerv1.Parcel
	for name, tamper := range map[string]func(parcels) parcels{
		"flipped encapsulation": func(p parcels) parcels { p[0].Opening.Encapsulation[9] ^= 1; return p },
		"flipped header":        func(p parcels) parcels { p[0].Parts[0][9] ^= 1; return p },
		"flipped frame":         func(p parcels) parcels { p[1].Parts[0][9] ^= 1; return p },
		"flipped trailer":       func(p parcels) parcels { last := p[len(p)-1].Parts; last[len(last)-1][9] ^= 1; return p },
		"another transfer":      func(p parcels) parcels { p[0].Opening.Transfer.Counter++; return p },
		"dropped opening":       func(p parcels) parcels { return p[1:] },
		"dropped frame":         func(p parcels) parcels { return slices.Delete(p, 1, 2) },
		"reordered":             func(p parcels) parcels { p[1], p[2] = p[2], p[1]; return p },
		"replayed":              func(p parcels) parcels { return slices.Insert(p, 1, p[1]) },
		"shortened frame":       func(p parcels) parcels { p[1].Parts[0] = p[1].Parts[0][:100]; return p },
		"cut off":               func(p parcels) parcels { return p[:2] },
		"no trailer": func(p parcels) parcels {
			last := p[len(p)-1]
			last.Parts = last.Parts[:len(last.Parts)-1]
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				// The whole of the first attempt is caught, spoiled and passed on.
				var caught parcels
				var passed atomic.Bool
				a, b := w.pair(meddling(func(m *peerv1.Message) (out []*peerv1.Message) {
					if m.GetParcel() == nil || passed.Load() {
						return []*peerv1.Message{m}
					}
					if caught = append(caught, m.GetParcel()); proto.Size(m) > 32<<10 {
						return nil
					}
					passed.Store(true)
					for _, p := range tamper(caught) {
						out = append(out, &peerv1.Message{Body: &peerv1.Message_Parcel{Parcel: p}})
					}
					return out
				}, nil))
				meddling(nil, nil)(a)
				a.restart()
				content := noise(1, 9*codec.MaxFrame+100)
				job := a.send(b, "f", content)
				synctest.Wait()
				if !passed.Load() {
					t.Fatal("nothing was tampered with")
				}
				b.holds(nil)

				if s := delivered(t, job); s.Attempts != 2 {
					t.Errorf("delivered at attempt %d, want 2", s.Attempts)
				}
				b.holds(map[string][]byte{"a/f": content})
				a.trusts(b)
			})
		})
	}
}

func TestReplayedAttemptMakesNoSecondCopy(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		// Each parcel is followed by all that came before: first while their
		// receipts are kept, then from below the sender's floor.
		var seen []*peerv1.Message
		a, b := w.pair(meddling(func(m *peerv1.Message) []*peerv1.Message {
			out := append([]*peerv1.Message{m}, seen...)
			if m.GetParcel() != nil {
				seen = append(seen, proto.CloneOf(m))
			}
			return out
		}, nil))
		want := map[string][]byte{}
		for i := range 4 {
			want[fmt.Sprint("a/", i)] = noise(byte(i), 100)
			delivered(t, a.send(b, fmt.Sprint(i), noise(byte(i), 100)))
			synctest.Wait()
		}
		b.holds(want)
	})
}

func TestLostReceiptMakesNoSecondCopy(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var lose atomic.Bool
		lose.Store(true)
		a, b := w.pair(losingReplies(&lose))
		a.send(b, "f", noise(1, 200<<10))
		synctest.Wait()
		must(t, os.Remove(filepath.Join(b.opt.Dir, "inbox", "a", "f"))) // another program took it
		a.stop()
		b.restart()
		lose.Store(false)
		before := w.bytes.Load()
		a.start()
		a.drain()
		b.holds(nil)
		if n := w.bytes.Load() - before; n > 20<<10 {
			t.Errorf("fetching the receipt took %d bytes", n)
		}
	})
}

func TestCutAtNinetyPercentResumes(t *testing.T) {
	t.Parallel()
	const size = 10_000_000
	for _, restart := range []bool{false, true} {
		inBubble(t, func(t *testing.T, w *world) {
			var sent atomic.Int64
			cut := make(chan struct{})
			a, b := w.over(path{bytesPerSecond: 1_250_000, delay: 50 * time.Millisecond, fate: func(n int) error {
				if now := sent.Add(int64(n)); now >= size*9/10 && now-int64(n) < size*9/10 {
					close(cut)
					return errCut
				}
				return nil
			}})
			content := noise(1, size)
			a.send(b, "f", content)
			<-cut
			if restart {
				time.Sleep(100 * time.Millisecond)
				a.stop()
				b.restart()
				a.start()
			}
			a.drain()
			b.holds(map[string][]byte{"a/first": {}, "a/f": content})
			extra := 100 * float64(w.bytes.Load()-size) / size
			t.Logf("restart %v: %.2f%% more bytes than the file", restart, extra)
			if extra > 15 {
				t.Error("want at most 15%")
			}
		})
	}
}

func TestResumeStartsOverIfTheCodingChanged(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.over(path{bytesPerSecond: 100_000})
		content := picture(1, 700, 700)
		a.send(b, "f", content)
		eventually(t, "frames have arrived", func() bool { p := b.Arriving(); return len(p) == 1 && p[0].Received > 0 })
		must(t, a.Peers().Update(b.id, func(p *peers.Peer) { p.Raw = true }))
		a.restart()
		a.drain()
		b.holds(map[string][]byte{"a/first": {}, "a/f": content})
		if history, _ := a.Outbox().History(1); history[0].WireBytes < int64(len(content)) || history[0].Attempts != 1 {
			t.Errorf("the file did not go raw and whole in one attempt: %+v", history[0])
		}
		if p := b.Arriving(); len(p) != 0 {
			t.Errorf("%d previews outlived their transfers", len(p))
		}
	})
}

func TestKeyRotationInFlightAndQueued(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.over(path{bytesPerSecond: 100_000})
		want := map[string][]byte{"a/first": {}}
		send := func(name string) *outbox.Job {
			want["a/"+name] = noise(byte(len(want)), 150_000)
			return a.send(b, name, want["a/"+name])
		}
		rotate := func(times int) {
			for range times {
				for _, g := range []*gateway{a, b} {
					_, err := g.RotateKey()
					must(t, err)
				}
			}
		}
		check := func(j *outbox.Job, attempts int) {
			t.Helper()
			if s := delivered(t, j); s.Attempts != attempts {
				t.Errorf("%s took %d attempts, want %d", s.Name, s.Attempts, attempts)
			}
		}
		job := send("in flight")
		time.Sleep(time.Second)
		rotate(1)
		check(job, 1)
		check(send("to the previous key"), 1)
		if got := a.Peers().Key(b.id).Counter(); got != b.KeyCounter() {
			t.Errorf("the sender has key %d, not the current %d", got, b.KeyCounter())
		}
		rotate(2)
		check(send("to a forgotten key"), 2)
		b.holds(want)
		a.trusts(b)
	})
}

func TestRelayNeedsNoTimeOnlineTogether(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, r := w.gateway("a", behindNAT), w.gateway("b", behindNAT), new(relay)
		pair(a, b)
		must(t, a.Peers().LearnKey(b.id, b.DB().SealKey().Public().Bytes(), false))
		_, err := b.RotateKey()
		must(t, err)
		b.stop()

		r.attach(a, b)
		content := noise(1, 300_000)
		job := a.send(b, "f", content)
		eventually(t, "the file is relayed", func() bool { return job.Status().State == outbox.Relayed })
		waiting := len(r.box(b.id))
		a.restart()
		r.attach(a, b)
		time.Sleep(time.Minute)
		if len(r.box(b.id)) != waiting {
			t.Error("a restart sent the file again")
		}
		a.stop()

		b.start()
		r.attach(b, a)
		synctest.Wait()
		b.stop()

		a.start()
		r.attach(a, b)
		synctest.Wait()
		if left := a.Outbox().List(); len(left) != 0 {
			t.Errorf("the receipt did not settle the transfer: %+v", left)
		}
		b.holds(map[string][]byte{"a/f": content})
	})
}

func TestFolderPutBackFromACopyStillSends(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		a.stop()
		image := t.TempDir()
		must(t, os.CopyFS(image, os.DirFS(a.opt.Dir)))
		want := map[string][]byte{"a/after": {9}}
		for i := range 3 {
			a.restart()
			want[fmt.Sprint("a/", i)] = []byte{byte(i)}
			delivered(t, a.send(b, fmt.Sprint(i), []byte{byte(i)}))
		}
		a.opt.Dir = image
		a.restart()
		delivered(t, a.send(b, "after", []byte{9}))
		b.holds(want)
		a.trusts(b)
	})
}

func TestReceiptVerifiesOffline(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		content := noise(1, 1000)
		exported, err := a.Outbox().Receipt(delivered(t, a.send(b, "d/f", content)).ID)
		must(t, err)
		v, err := delivery.VerifyReceipt(exported)
		must(t, err)
		if v.Sender != a.id || v.Receiver != b.id || v.Name != "d/f" || v.Size != 1000 || v.Digest != sha256.Sum256(content) {
			t.Errorf("the receipt says %+v", v)
		}
		must(t, v.Covers(bytes.NewReader(content)))
		if v.Covers(bytes.NewReader(noise(2, 1000))) == nil {
			t.Error("the receipt covers another file")
		}
		for i := range exported {
			changed := bytes.Clone(exported)
			changed[i] ^= 1
			if _, err := delivery.VerifyReceipt(changed); err == nil {
				t.Errorf("the receipt verifies with byte %d changed", i)
			}
		}
	})
}

func TestWireBytesAreWhatTheSocketCarried(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		delivered(t, a.send(b, "first", nil))
		for _, size := range []int{0, 25_000, 65_536, 100_000, 2_000_000} {
			synctest.Wait()
			before := w.bytes.Load()
			s := delivered(t, a.send(b, fmt.Sprintf("camera 7/IMG_%07d.JPG", size), noise(1, size)))
			synctest.Wait()
			carried := w.bytes.Load() - before
			t.Logf("%d bytes: the socket carried %d more, the status says %d more", size, carried-int64(size), s.WireBytes-int64(size))
			if off := s.WireBytes - carried; max(off, -off) > 100+carried/2000 {
				t.Errorf("the status is off by %d", off)
			}
			if size <= 100_000 && carried > int64(size)+2500 {
				t.Error("want at most 2,500 more")
			}
		}
		ta, tb := a.Peers().Stats(b.id), b.Peers().Stats(a.id)
		// Only the dialler counts a handshake that came before the pairing was mutual.
		if off := ta.BytesOut - tb.BytesIn; off < 0 || off > 5000 || ta.BytesOut < 2_000_000 {
			t.Errorf("one end counted %d bytes out, the other %d in", ta.BytesOut, tb.BytesIn)
		}
		a.restart()
		if after := a.Peers().Stats(b.id); after.BytesOut < ta.BytesOut || after.Files != 6 {
			t.Errorf("after a restart the stats have %d bytes and %d files", after.BytesOut, after.Files)
		}
	})
}

func TestWireAndLogsHoldNoPlainBytes(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		// Messages are seen inside TLS, as a relay would see them.
		var mu sync.Mutex
		var seen []byte
		see := func(m *peerv1.Message) *peerv1.Message {
			mu.Lock()
			defer mu.Unlock()
			seen, _ = proto.MarshalOptions{}.MarshalAppend(seen, m)
			return m
		}
		var logged bytes.Buffer
		log := slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
		logging := func(g *gateway) { g.opt.Log = log }
		a := w.gateway("a", logging)
		b := w.gateway("b", logging, meddling(func(m *peerv1.Message) []*peerv1.Message { return []*peerv1.Message{see(m)} }, see))
		pair(a, b)
		content := bytes.Repeat([]byte("confidential"), 100)
		must(t, a.Peers().Update(b.id, func(p *peers.Peer) { p.Raw = true }))
		s := delivered(t, a.send(b, "patient-name", content))
		a.stop()
		b.stop()
		if len(seen) < len(content) || logged.Len() == 0 {
			t.Fatal("nothing was watched")
		}
		for _, secret := range [][]byte{content[:12], []byte("patient-name"), s.SHA256[:]} {
			if bytes.Contains(seen, secret) {
				t.Errorf("a message holds %q", secret)
			}
		}
		if bytes.Contains(logged.Bytes(), content[:12]) {
			t.Error("the log holds the file's content")
		}
	})
}
