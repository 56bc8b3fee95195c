package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/sessions"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// A recording is what someone inside TLS, or a relay, sees of the attempts that a node sends.
type recording struct {
	mu      sync.Mutex
	parcels []*peerv1.Parcel // those with an opening
	lose    atomic.Bool      // the next one
}

func (r *recording) option() option {
	return meddling(nil, func(m *peerv1.Message) *peerv1.Message {
		if m.GetParcel().GetOpening() == nil {
			return m
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.parcels = append(r.parcels, m.GetParcel())
		if r.lose.Swap(false) {
			return nil
		}
		return m
	})
}

func (r *recording) all() []*peerv1.Parcel {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.parcels
}

func (r *recording) keyExchanges() (n int) {
	for _, p := range r.all() {
		if p.GetOpening().GetEncapsulation() != nil {
			n++
		}
	}
	return n
}

// recordedPair returns a sender whose attempts are recorded, and a receiver that has had a file from it.
func (w *world) recordedPair(options ...option) (a, b *gateway, r *recording) {
	r = new(recording)
	a, b = w.gateway("a", append(options, behindNAT, r.option())...), w.gateway("b")
	pair(b, a)
	delivered(w.t, a.send(b, "first", nil))
	return a, b, r
}

// snapshot copies a stopped gateway's folder. putBack restarts it from that copy.
func (g *gateway) snapshot() (putBack func()) {
	t, saved := g.w.t, g.w.t.TempDir()
	g.stop()
	must(t, os.CopyFS(saved, os.DirFS(g.opt.Dir)))
	g.start()
	return func() {
		g.stop()
		must(t, os.RemoveAll(g.opt.Dir))
		must(t, os.CopyFS(g.opt.Dir, os.DirFS(saved)))
		g.start()
	}
}

func TestSmallFileCostsAtMost600BytesMoreAlsoAfterARestart(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, r := w.recordedPair()
		for i, size := range []int{0, 1000, 10_000} {
			a.restart()
			time.Sleep(time.Second)
			before, file := w.bytes.Load(), noise(byte(i), size)
			request := request(b, fmt.Sprintf("2026-01-01_00-00-0%d.jpg", i), file)
			request.ModTime = time.Now()
			delivered(t, a.add(request))
			fixed := w.bytes.Load() - before - int64(size)
			t.Logf("a file of %d bytes took %d more", size, fixed)
			if fixed > 600 {
				t.Error("want at most 600")
			}
		}
		if n := r.keyExchanges(); n != 1 {
			t.Errorf("there were %d key exchanges", n)
		}
	})
}

func TestSendersCardHoldsNoKeyThatItHasUsed(t *testing.T) {
	for _, writable := range []bool{true, false} {
		inBubble(t, func(t *testing.T, w *world) {
			var failing atomic.Bool
			a, b, r := w.recordedPair(func(g *gateway) {
				g.opt.FS = faults.New(func(_ durable.Op, path string) error {
					if failing.Load() && strings.HasSuffix(path, string(sessions.Context)) {
						return syscall.EIO
					}
					return nil
				})
			})
			failing.Store(!writable)
			for i := range 30 {
				if i%8 == 7 {
					a.restart()
				}
				delivered(t, a.send(b, fmt.Sprint(i), nil))
				chain, err := seal.ParseChain(sessions.New(a.DB()).Get(b.id, sessions.Context)[1:])
				must(t, err)
				for _, p := range r.all() {
					o := p.GetOpening()
					same := o.GetContext() == uint64(seal.IDOf(chain.Encapsulation())) || string(o.GetEncapsulation()) == string(chain.Encapsulation())
					if same && int(o.GetIndex()) >= chain.Index() {
						t.Fatalf("the card holds key %d, and key %d was used", chain.Index(), o.GetIndex())
					}
				}
			}
		})
	}
}

func TestLostContextCostsOneMoreKeyExchange(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		r := new(recording)
		a, b := w.gateway("a", behindNAT, r.option()), w.gateway("b")
		pair(b, a)
		putBack := b.snapshot()
		delivered(t, a.send(b, "first", nil))
		putBack()
		delivered(t, a.send(b, "f", []byte("x")))
		delivered(t, a.send(b, "g", []byte("y")))
		if n := r.keyExchanges(); n != 2 {
			t.Errorf("there were %d key exchanges", n)
		}
		a.trusts(b)
	})
}

func TestRelayThatLosesTheContextLosesNoFile(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		r, post := new(recording), new(relay)
		a, b := w.gateway("a", behindNAT, r.option()), w.gateway("b", behindNAT)
		pair(a, b)
		key, err := b.Drive().KeyMessage()
		must(t, err)
		a.importFrom(b, [][]byte{key})
		post.attach(a, b)
		b.stop()
		r.lose.Store(true)
		want := map[string][]byte{}
		var jobs []*outbox.Job
		for i := range 5 {
			name, file := fmt.Sprint(i), noise(byte(i), 100)
			want["a/"+name], jobs = file, append(jobs, a.send(b, name, file))
			time.Sleep(time.Second)
		}
		if n := r.keyExchanges(); n != 1 {
			t.Errorf("a backlog took %d key exchanges", n)
		}
		b.start()
		post.attach(b, a)
		for _, j := range jobs[1:] {
			delivered(t, j)
		}
		must(t, a.Outbox().PeerReturned(b.id)) // since this relay cannot say what it has lost
		delivered(t, jobs[0])
		b.holds(want)
		a.trusts(b)
	})
}

func TestAbridgedReceiptCountsOnlyIfItIsForTheTrueProof(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var b *gateway
		var lie atomic.Bool
		r := new(recording)
		a := w.gateway("a", behindNAT, r.option())
		b = w.gateway("b", meddling(nil, func(m *peerv1.Message) *peerv1.Message {
			if m.GetReply() == nil || !lie.Swap(false) {
				return m
			}
			p := r.all()[0]
			o, _, err := delivery.NewContexts(b.DB()).Open(a.id, p.GetOpening(), p.GetParts()[0])
			must(t, err)
			answer, err := delivery.OpenAnswer(o.ReplyKey, m.GetReply())
			must(t, err)
			if len(answer.GetReceipt().GetBody()) > 32 {
				t.Error("the receipt is not abridged")
			}
			answer.GetReceipt().Signature = delivery.SignReceipt(b.DB().Identity(), o.Scope, &peerv1.Receipt{Proof: noise(1, 32)}).GetSignature()
			return delivery.SealAnswer(o.ReplyKey, o.Scope.Transfer, p.GetAttempt(), answer)
		}))
		lie.Store(true)
		pair(b, a)
		if s := delivered(t, a.send(b, "f", noise(2, 1000))); s.Attempts != 2 {
			t.Errorf("delivered at attempt %d, want the second, which gets the whole receipt", s.Attempts)
		}
		a.trusts(b)
	})
}

func TestKeysRotateByUseAndThenOpenNothingOld(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, r := w.recordedPair()
		sleeper := w.gateway("sleeper", behindNAT)
		pair(b, sleeper)
		delivered(t, sleeper.send(b, "first", nil))
		first, files := r.all()[0], 0
		opens := func() bool {
			_, _, err := delivery.NewContexts(b.DB()).Open(a.id, first.GetOpening(), first.GetParts()[0])
			return err == nil
		}
		// Each restart without its chain uses up a context, as 256 files would.
		use := func(contexts int) {
			for range contexts {
				a.stop()
				must(t, os.RemoveAll(filepath.Join(a.opt.Dir, "sessions")))
				a.start()
				files++
				delivered(t, a.send(b, fmt.Sprint(files), nil))
				time.Sleep(time.Minute + time.Second)
			}
		}
		time.Sleep(time.Hour)
		if b.KeyCounter() != 1 {
			t.Fatal("time alone rotated the key")
		}
		use(22)
		if b.KeyCounter() != 2 || !opens() {
			t.Fatalf("key %d is current, while a sender may still hold the first", b.KeyCounter())
		}
		if s := delivered(t, sleeper.send(b, "second", nil)); s.Attempts > 1 {
			t.Errorf("the sleeper needed %d attempts", s.Attempts)
		}
		delivered(t, sleeper.send(b, "third", nil))
		use(1)
		if b.KeyCounter() != 3 || opens() {
			t.Errorf("key %d is current, and the first file opens: %v", b.KeyCounter(), opens())
		}
	})
}

func TestKeyRotatesOnANodeThatWakesForSeconds(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, _ := w.recordedPair()
		for i := range 6 { // each start without its chain uses up a context
			a.stop()
			b.stop()
			must(t, os.RemoveAll(filepath.Join(a.opt.Dir, "sessions")))
			b.start()
			a.start()
			delivered(t, a.send(b, fmt.Sprint(i), nil))
			time.Sleep(5 * time.Second)
		}
		if b.KeyCounter() != 2 {
			t.Errorf("key %d is current", b.KeyCounter())
		}
	})
}

func TestClonesOnASlowLinkBothDeliverAndAreSentNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		w.setShape(path{bytesPerSecond: 20_000, delay: 100 * time.Millisecond}.shape)
		a, hub, _ := w.recordedPair()
		a.stop()
		clone := w.gateway("clone", behindNAT, func(g *gateway) { must(t, os.CopyFS(g.opt.Dir, os.DirFS(a.opt.Dir))) })
		a.start()

		want := map[string][]byte{"a/first": {}}
		for i, g := range []*gateway{a, clone, a, clone} {
			name, file := fmt.Sprint(i), noise(byte(i), 300_000)
			want["a/"+name] = file
			g.send(hub, name, file)
		}
		time.Sleep(5 * time.Second)
		back := hub.send(a, "back", []byte("x"))
		time.Sleep(time.Minute)
		hub.holds(want)
		time.Sleep(time.Hour)
		for _, g := range []*gateway{a, clone, hub} {
			if problems := g.Health().List(); len(problems) != 1 || !strings.HasPrefix(problems[0].Key, "clone:") {
				t.Errorf("%s reports %v", g.name, problems)
			}
			if g != hub {
				g.holds(nil)
				g.trusts(hub)
			}
		}

		clone.stop()
		delivered(t, back)
		a.holds(map[string][]byte{"b/back": []byte("x")})
		time.Sleep(time.Second)
		if problems := append(a.Health().List(), hub.Health().List()...); len(problems) > 0 {
			t.Errorf("with the clone gone: %v", problems)
		}
	})
}
