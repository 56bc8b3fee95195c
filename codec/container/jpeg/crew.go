package jpeg

import "sync"

// A picture is cut into upright strips that are modelled independently. A strip
// has to learn the picture anew, so it must be large.
const (
	maxStrips      = 4
	minStripBlocks = 60_000
	minStripCols   = 16
)

func (p *picture) stripCount() int {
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

// crewWindows is how many rows can be under way at once.
const crewWindows = 6

// A crew runs each strip in a goroutine, while its caller reads or writes scans.
type crew struct {
	windows [crewWindows]window
	busy    [crewWindows]sync.WaitGroup
	queues  []chan int
	running sync.WaitGroup
}

func newCrew(p *picture, strips []*strip) *crew {
	c := new(crew)
	for i := range c.windows {
		c.windows[i] = p.newWindow()
	}
	for _, s := range strips {
		rows := make(chan int, crewWindows)
		c.queues = append(c.queues, rows)
		c.running.Go(func() {
			for row := range rows {
				s.code(c.windows[row%crewWindows], row)
				c.busy[row%crewWindows].Done()
			}
		})
	}
	return c
}

// start hands a row's window to the strips.
func (c *crew) start(row int) {
	c.busy[row%crewWindows].Add(len(c.queues))
	for _, rows := range c.queues {
		rows <- row
	}
}

// window waits until no strip uses a row's window, and returns it.
func (c *crew) window(row int) window {
	c.busy[row%crewWindows].Wait()
	return c.windows[row%crewWindows]
}

// stop waits for the rows that have been started.
func (c *crew) stop() {
	for _, rows := range c.queues {
		close(rows)
	}
	c.running.Wait()
}
