package daemon_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/outbox"
)

// Over a relay or a drive a sender takes only a key with a higher counter than the one that it has.
func TestReceiverThatForgotItsLatestKeysIsReachedAgain(t *testing.T) {
	for _, route := range []string{"relay", "drive"} {
		for _, rotations := range []int{0, 1} { // since it was put back
			t.Run(fmt.Sprint(route, " ", rotations), func(t *testing.T) {
				inBubble(t, func(t *testing.T, w *world) {
					a, b := w.apart()
					rotate := func(times int) {
						for range times {
							_, err := b.RotateKey()
							must(t, err)
						}
					}
					putBack := b.snapshot()
					rotate(1)
					key, err := b.Drive().KeyMessage()
					must(t, err)
					a.importFrom(b, [][]byte{key})
					putBack()
					rotate(rotations)

					job := a.send(b, "f", []byte("x"))
					if route == "relay" {
						post := new(relay)
						post.attach(a, b)
						post.attach(b, a)
						time.Sleep(time.Minute)
					}
					for trips := 0; route == "drive" && trips < 2; trips++ {
						a.importFrom(b, b.importFrom(a, a.export(job)).Answers)
					}
					if s := job.Status(); s.State != outbox.Delivered || s.Attempts > 2 {
						t.Errorf("it is %v after %d attempts", s.State, s.Attempts)
					}
					b.holds(map[string][]byte{"a/f": []byte("x")})
				})
			})
		}
	}
}
