package jpeg

import (
	"sync"

	"github.com/edged/edged/codec/internal/panics"
)

// A picture is cut into upright strips that are modelled independently. A strip
// has to learn the picture anew, so it must be large.
const (
	maxStrips      = 4
	minStripBlocks = 60_000
	minStripCols   = 16
)

func (p *picture) stripCount() int {
	if p.apart() {
		return 0
	}
	n := 1
	for n < maxStrips && p.blocks() >= 2*n*minStripBlocks && p.cols >= 2*n*minStripCols {
		n *= 2
	}
	return n
}

func (p *picture) newStrips() []*strip {
	strips := make([]*strip, p.stripCount())
	for i := range strips {
		strips[i] = newStrip(p, p.cols*i/len(strips), p.cols*(i+1)/len(strips), priors())
	}
	return strips
}

// windowCount is how many rows can be under way at once.
const windowCount = 6

// workers run each strip in a goroutine, while their caller reads or writes scans.
type workers struct {
	windows [windowCount]window
	busy    [windowCount]sync.WaitGroup
	queues  []chan int
	running sync.WaitGroup
	relay   panics.Relay
}

func startWorkers(p *picture, strips []*strip) *workers {
	w := new(workers)
	for i := range w.windows {
		w.windows[i] = p.newWindow()
	}
	for _, s := range strips {
		rows := make(chan int, windowCount)
		w.queues = append(w.queues, rows)
		w.running.Go(func() {
			for row := range rows {
				w.relay.Do(func() { s.code(w.windows[row%windowCount], row) })
				w.busy[row%windowCount].Done()
			}
		})
	}
	return w
}

// start hands a row's window to the strips.
func (w *workers) start(row int) {
	w.busy[row%windowCount].Add(len(w.queues))
	for _, rows := range w.queues {
		rows <- row
	}
}

// window waits until no strip uses a row's window, and returns it.
func (w *workers) window(row int) window {
	w.busy[row%windowCount].Wait()
	return w.windows[row%windowCount]
}

// stop waits for the rows that have been started. It may be called again.
func (w *workers) stop() {
	for _, rows := range w.queues {
		close(rows)
	}
	w.queues = nil
	w.running.Wait()
	w.relay.Raise()
}
