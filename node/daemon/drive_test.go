package daemon_test

import (
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/route/drive"
)

func (g *gateway) export(j *outbox.Job) (messages [][]byte) {
	must(g.w.t, g.Drive().Export(g.w.t.Context(), j.Status().ID, func(m []byte) error {
		messages = append(messages, m)
		return nil
	}))
	return messages
}

func (g *gateway) importFrom(from *gateway, messages [][]byte) drive.Imported {
	in, err := g.Drive().Import(g.w.t.Context(), from.id, func() (m []byte, _ error) {
		if len(messages) == 0 {
			return nil, io.EOF
		}
		m, messages = messages[0], messages[1:]
		return m, nil
	})
	must(g.w.t, err)
	return in
}

// apart returns two gateways that have no way to each other. a has b's key.
func (w *world) apart(options ...option) (a, b *gateway) {
	a, b = w.gateway("a", behindNAT), w.gateway("b", append(options, behindNAT)...)
	pair(a, b)
	key, err := b.Drive().KeyMessage()
	must(w.t, err)
	a.importFrom(b, [][]byte{key})
	return a, b
}

// The two have been linked, so a link would share a context and a reference.
func TestCarriedFilesNeedNeitherEachOtherNorTheirOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.gateway("a", behindNAT), w.gateway("b")
		pair(a, b)
		want := map[string][]byte{"a/cam/first": picture(9, 96, 96)}
		delivered(t, a.send(b, "cam/first", want["a/cam/first"]))
		b.stop()
		b.address, b.opt.Listener = "", nil
		b.start()
		var carried [][][]byte
		for i := range uint64(4) {
			name := fmt.Sprint("cam/", i)
			want["a/"+name] = picture(i, 96, 96)
			carried = append(carried, a.export(a.send(b, name, want["a/"+name])))
		}
		delete(want, "a/cam/0")
		a.restart()
		for _, messages := range slices.Backward(carried[1:]) {
			in := b.importFrom(a, messages)
			must(t, in.Err)
			if s := a.importFrom(b, in.Answers).Job.Status(); s.State != outbox.Delivered || s.Format != "pnm" {
				t.Errorf("%s is %v by route %q", s.Name, s.State, s.Format)
			}
		}
		b.holds(want)
		a.trusts(b)
	})
}

func TestDriveAndLinkMakeOneCopy(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.apart()
		byDrive, byLink := a.send(b, "by drive", noise(1, 300<<10)), a.send(b, "by link", noise(2, 100))
		first, second := a.export(byDrive), a.export(byLink)
		if in := b.importFrom(a, first[:len(first)-1]); in.Err == nil || len(b.files()) != 0 {
			t.Fatalf("a file without its end was taken: %+v", in.Taken)
		}
		if in := b.importFrom(a, first); in.Err != nil || in.Repeated {
			t.Fatalf("the first import: %+v", in.Taken)
		}
		_, err := b.Inbox().Remove("a/by drive")
		must(t, err)

		b.stop()
		b.address = "b:1"
		b.start()
		must(t, a.Peers().Remove(b.id))
		a.know(b)
		delivered(t, byDrive)
		delivered(t, byLink)
		delivered(t, a.send(b, "later", nil)) // which has b forget their receipts
		for _, messages := range [][][]byte{first, second} {
			in := b.importFrom(a, messages)
			if in.Err != nil || !in.Repeated || a.importFrom(b, in.Answers).Job != nil {
				t.Errorf("a late import: %+v", in.Taken)
			}
		}
		b.holds(map[string][]byte{"a/by link": noise(2, 100), "a/later": nil})
	})
}

func TestRefusalsComeBackByDrive(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.apart(setting(func(c *config.Config) { c.MaxFileSize = 1000 }))
		trip := func(j *outbox.Job) { a.importFrom(b, b.importFrom(a, a.export(j)).Answers) }
		large, small := a.send(b, "large", noise(1, 2000)), a.send(b, "small", noise(2, 200))
		trip(large)
		ends(t, large, outbox.Failed)

		for range 2 { // which retires the key that a has
			_, err := b.RotateKey()
			must(t, err)
		}
		trip(small)
		time.Sleep(time.Minute)
		b.holds(nil)
		trip(small)
		delivered(t, small)
	})
}

func TestACarriedAnswerDoesNotWaitForADeadConnection(t *testing.T) {
	for _, size := range []int{3 << 20, 100} { // one attempt is still writing, and the other waits for its receipt
		inBubble(t, func(t *testing.T, w *world) {
			var dead atomic.Bool
			a, b := w.over(path{bytesPerSecond: 1 << 20, fate: func(int) error {
				if dead.Load() {
					return errSilent
				}
				return nil
			}})
			dead.Store(true)
			job := a.send(b, "f", noise(1, size))
			eventually(t, "an attempt is under way", func() bool { return job.Status().WireBytes > 0 })
			answers := b.importFrom(a, a.export(job)).Answers
			began := time.Now()
			a.importFrom(b, answers)
			if s, took := job.Status(), time.Since(began); s.State != outbox.Delivered || took > time.Second {
				t.Errorf("%d bytes: the import took %v, and the file is %v", size, took, s.State)
			}
		})
	}
}
