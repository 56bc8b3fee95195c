package change

import (
	"bytes"
	"fmt"
	"image"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/codec/picture"
)

// A camera is a run of pictures, each labelled "event", "empty" or "unsure".
type camera struct {
	name          string
	files, labels []string
}

func corpus(t *testing.T) string {
	if os.Getenv("EDGED_CORPUS") == "" {
		t.Skip("set EDGED_CORPUS")
	}
	return os.Getenv("EDGED_CORPUS")
}

func cameras(t *testing.T) (all []camera) {
	dir := filepath.Join(corpus(t), "changes")
	table, err := os.ReadFile(filepath.Join(dir, "labels.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		f := strings.Split(line, "\t")
		if len(all) == 0 || all[len(all)-1].name != f[0] {
			all = append(all, camera{name: f[0]})
		}
		c := &all[len(all)-1]
		c.files, c.labels = append(c.files, filepath.Join(dir, f[0], f[1])), append(c.labels, f[2])
	}
	return all
}

func drawFile(t *testing.T, path string, side int) *image.RGBA {
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	small, err := picture.Draw(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))), side, picture.Memory)
	if err != nil {
		t.Fatal(err)
	}
	return small
}

// A tally counts the events that go in full, and the empty pictures that are spared that.
type tally struct{ sent, events, spared, empty int }

func (y *tally) count(label string, changed bool) {
	switch label {
	case "event":
		if y.events++; changed {
			y.sent++
		}
	case "empty":
		if y.empty++; !changed {
			y.spared++
		}
	}
}

func (y *tally) add(o tally) {
	*y = tally{y.sent + o.sent, y.events + o.events, y.spared + o.spared, y.empty + o.empty}
}

func (y tally) reaches(sent, spared int) bool {
	return y.events > 0 && 100*y.sent >= sent*y.events && 100*y.spared >= spared*y.empty
}

func (y tally) String() string {
	return fmt.Sprintf("%3d of %3d events go, %3d of %3d empty pictures do not", y.sent, y.events, y.spared, y.empty)
}

// A trial is what one tuning makes of each camera.
type trial struct {
	tuning  tuning
	cameras []tally
}

func (r trial) without(left int) (sum tally) {
	for i, y := range r.cameras {
		if i != left {
			sum.add(y)
		}
	}
	return sum
}

// trials tries a grid of tunings, each from its most sensitive threshold upwards.
func trials(t *testing.T, all []camera) (grid []trial) {
	pictures := make([][]*[patches]patch, len(all))
	for i, c := range all {
		for _, path := range c.files {
			pictures[i] = append(pictures[i], cut(drawFile(t, path, 480)))
		}
	}
	for n := range 27 {
		tu := tuning{grain: []float32{1, 1.5, 2}[n/9], sway: []float32{0.1, 0.2, 0.3}[n/3%3], slack: []float32{2, 2.5, 3}[n%3]}
		masses := make([][]float64, len(all))
		for i := range all {
			var s Scene
			for _, p := range pictures[i] {
				mass, _ := s.observe(p, tu)
				masses[i] = append(masses[i], mass)
			}
		}
		for tu.least = 1; tu.least <= 8; tu.least += 0.25 {
			r := trial{tu, make([]tally, len(all))}
			for i, c := range all {
				for k, label := range c.labels {
					r.cameras[i].count(label, masses[i][k] >= tu.least)
				}
			}
			grid = append(grid, r)
		}
	}
	return grid
}

// fit picks a tuning without looking at the camera left. Of those that spare 70% of
// the empty pictures, it sends the most events, and then has the lowest threshold.
func fit(grid []trial, left int) trial {
	grid = slices.DeleteFunc(slices.Clone(grid), func(r trial) bool { return !r.without(left).reaches(0, 70) })
	return slices.MaxFunc(grid, func(a, b trial) int {
		return 1000*(a.without(left).sent-b.without(left).sent) + int(4*(b.tuning.least-a.tuning.least))
	})
}

// fitGreedily picks the tuning that spares the most while 95% of the other cameras' events go.
func fitGreedily(grid []trial, left int) trial {
	grid = slices.DeleteFunc(slices.Clone(grid), func(r trial) bool { return !r.without(left).reaches(95, 0) })
	return slices.MaxFunc(grid, func(a, b trial) int { return a.without(left).spared - b.without(left).spared })
}

// With -v, this prints the table of docs/change.md.
func TestCorpusWithEachCameraLeftOutOfTheTuning(t *testing.T) {
	all := cameras(t)
	grid := trials(t, all)
	var sum, greedy tally
	for i, c := range all {
		r := fit(grid, i)
		t.Logf("%-12s %v with %+v", c.name, r.cameras[i], r.tuning)
		sum.add(r.cameras[i])
		greedy.add(fitGreedily(grid, i).cameras[i])
	}
	t.Logf("%-12s %v", "all, greedy", greedy)
	if t.Logf("%-12s %v", "all", sum); !sum.reaches(95, 65) {
		t.Error("want 95% of the events and 65% of the empty pictures")
	}
	if r := fit(grid, -1); r.tuning != tuned {
		t.Errorf("all cameras together give %+v, and the package has %+v", r.tuning, tuned)
	}
}

func TestCorpusAtEachPreviewSize(t *testing.T) {
	for _, side := range []int{Side, 480, 1280} {
		var y tally
		for _, c := range cameras(t) {
			var s Scene
			for i, path := range c.files {
				y.count(c.labels[i], s.Observe(drawFile(t, path, side)).Changed())
			}
		}
		if t.Logf("%4d pixels: %v", side, y); !y.reaches(95, 65) {
			t.Error("want 95% of the events and 65% of the empty pictures")
		}
	}
}

// Each picture of these runs shows an animal or traffic.
func TestCorpusRunsThatAreAllEvents(t *testing.T) {
	for _, run := range []string{"bench/trap-reconyx", "train/traffic-highway"} {
		paths, _ := filepath.Glob(filepath.Join(corpus(t), "sequences", run, "*"))
		var s Scene
		var y tally
		for _, path := range paths {
			y.count("event", s.Observe(drawFile(t, path, 480)).Changed())
		}
		if t.Logf("%s: %d of %d go", run, y.sent, y.events); !y.reaches(90, 0) {
			t.Error("want 90%")
		}
	}
}
