package codec_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

// A watchedFile calls before ahead of each read.
type watchedFile struct {
	data   []byte
	before func(n int)
}

func (f watchedFile) ReadAt(p []byte, at int64) (int, error) {
	f.before(len(p))
	return bytes.NewReader(f.data).ReadAt(p, at)
}

func watch(data []byte, before func(n int)) *io.SectionReader {
	return io.NewSectionReader(watchedFile{data, before}, 0, int64(len(data)))
}

func discard(codec.Frame) error { return nil }

// faint is a JPEG whose blocks each end in the last frequency, so that it has
// far more coefficients than its size suggests.
func faint(t testing.TB, s container.Shape) []byte {
	return jpegOf(t, s, 50, func(x, y, _ int) int { return faintWave(x, y) })
}

func faintWave(x, y int) int {
	wave := [8]int{1, -3, 4, -5, 5, -4, 3, -1}
	return 128 + wave[x%8]*wave[y%8]
}

func TestNoFileIsTakenApartWithoutEnd(t *testing.T) {
	s := container.Shape{Width: 512, Height: 384, Channels: 1, Depth: 8}
	var l link
	l.send(t, snapshot(t, 1, 0, s, 50))
	rng := rand.New(rand.NewPCG(1, 1))
	for name, file := range map[string][]byte{
		"faint JPEG": faint(t, s),
		"noisy JPEG": jpegOf(t, s, 95, func(_, _, _ int) int { return rng.IntN(256) }),
		"raster":     still(1, 0, s),
	} {
		for budget := int64(1 << 20); budget <= 256<<20; budget *= 4 {
			ctx, stop := context.WithCancel(t.Context())
			var read atomic.Int64
			watched := watch(file, func(n int) {
				if read.Add(int64(n)) > 40*int64(len(file)) {
					stop()
				}
			})
			if _, err := codec.Encode(ctx, watched, codec.EncodeOptions{Reference: l.sender, Learn: true, Budget: codec.NewBudget(budget)}, discard); err != nil {
				t.Errorf("a %s in %d MiB is read %d times over: %v", name, budget>>20, read.Load()/int64(len(file)), err)
			}
			stop()
		}
	}
}

func TestOnlyCodingThatOverrunsItsTimeByFarGivesWayToBytes(t *testing.T) {
	file := snapshot(t, 1, 0, smallColour, 80)
	for delay, route := range map[time.Duration]string{5 * time.Minute: "jpeg", 5 * time.Hour: codec.RouteBytes} {
		synctest.Test(t, func(t *testing.T) {
			stall := sync.OnceFunc(func() { time.Sleep(delay) })
			slow := watch(file, func(n int) {
				if n > container.HeadSize {
					stall()
				}
			})
			result, err := codec.Encode(t.Context(), slow, codec.EncodeOptions{}, discard)
			if err != nil || result.Route != route || route == codec.RouteBytes && !strings.Contains(result.Reason, "too long") {
				t.Errorf("after %v: got %+v and %v, want the route %s", delay, result, err, route)
			}
		})
	}
}

func TestWaitingDoesNotCountAsCoding(t *testing.T) {
	file := scan(colourPage)
	synctest.Test(t, func(t *testing.T) {
		budget := codec.NewBudget(6 << 20)
		go budget.Lend(t.Context(), 6<<20, func(int64) { time.Sleep(24 * time.Hour) }) //nolint:errcheck // The context does not end.
		synctest.Wait()
		_, err := codec.EncodeImage(t.Context(), container.InMemory(file), codec.EncodeOptions{Budget: budget}, func(codec.Frame) error {
			time.Sleep(24 * time.Hour)
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	})
}
