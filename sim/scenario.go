package sim

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/sim/cheat"
	"github.com/edged/edged/sim/pages"
	"github.com/edged/edged/sim/wire"
)

// The topologies.
const (
	// Mesh pairs every node with the witnesses and with a few others.
	Mesh = "mesh"
	// Hub pairs one node with all others, which are behind NAT and send to it.
	Hub = "hub"
)

// Limits of a scenario.
const (
	MaxNodes = 1000
	MaxFiles = 1_000_000
	// maxImageBytes bounds what is read from a folder of images.
	maxImageBytes = 256 << 20
	// defaultBytes is about the most that is sent unless Files says otherwise.
	defaultBytes = 64_000_000
)

// A Scenario says what to simulate. Start from Default.
type Scenario struct {
	// Seed fixes who is paired, who cheats, what is sent and when each fault
	// strikes. Keys and the order in which goroutines run are left to chance.
	Seed uint64

	Nodes     int // with the cheaters and accusers
	Topology  string
	Peers     int // that each node of a mesh picks, besides the witnesses
	Witnesses int // of a mesh, or all nodes if those are fewer

	Cheaters  int      // receivers that sign false receipts
	Cheats    []string // keys of cheat.Lies, dealt to them in turn; empty for all, in an order that the seed picks
	Accusers  int      // witnesses that accuse one honest node together
	Impostors int      // further nodes, each of which takes an honest one's address for a while
	Tamperers int      // each on the path to one honest node

	// Files is how many honest nodes send each other. With 0, there are as
	// many as the paper's tables need, or fewer if they would exceed 64 MB.
	Files      int
	Images     string // a folder to take them from; empty to draw pages
	PageWidth  int    // of drawn pages, in pixels
	Fidelities []codec.Fidelity
	MaxError   int

	Duration time.Duration // over which files and faults are spread
	Links    wire.Options

	Cuts, Partitions, Restarts int
}

// Default returns a small mesh on which a little of everything goes wrong.
func Default() Scenario {
	return Scenario{
		Seed: 1, Nodes: 10, Topology: Mesh, Peers: 2, Witnesses: 7,
		Cheaters: 2, Impostors: 1, Tamperers: 1,
		PageWidth: 192, Fidelities: []codec.Fidelity{codec.Exact, codec.Text, codec.Bounded, codec.Latent}, MaxError: codec.DefaultMaxError,
		Duration: 5 * time.Second, Links: wire.Options{Delay: 5 * time.Millisecond},
		Cuts: 10, Partitions: 2, Restarts: 4,
	}
}

// Cheats lists the names that Scenario.Cheats may hold.
func Cheats() []string { return slices.Sorted(maps.Keys(cheat.Lies)) }

// Check explains what is wrong with a scenario, if anything.
func (s Scenario) Check() error {
	const most = 10_000
	for _, n := range []struct {
		name               string
		value, least, most int
	}{
		{"nodes", s.Nodes, 2, MaxNodes}, {"peers", s.Peers, 0, MaxNodes}, {"witnesses", s.Witnesses, 0, MaxNodes},
		{"cheaters", s.Cheaters, 0, MaxNodes}, {"accusers", s.Accusers, 0, MaxNodes},
		{"impostors", s.Impostors, 0, MaxNodes}, {"tamperers", s.Tamperers, 0, MaxNodes},
		{"files", s.Files, 0, MaxFiles}, {"page-width", s.PageWidth, 16, 2048}, {"max-error", s.MaxError, 0, codec.MaxMaxError},
		{"cuts", s.Cuts, 0, most}, {"partitions", s.Partitions, 0, most}, {"restarts", s.Restarts, 0, most},
	} {
		if n.value < n.least || n.value > n.most {
			return fmt.Errorf("%s cannot be %d: choose from %d to %d", n.name, n.value, n.least, n.most)
		}
	}
	for _, name := range s.Cheats {
		if cheat.Lies[name] == nil {
			return fmt.Errorf("there is no cheat %q: choose from %s", name, strings.Join(Cheats(), ", "))
		}
	}
	switch {
	case s.Topology != Mesh && s.Topology != Hub:
		return fmt.Errorf("there is no topology %q: choose %s or %s", s.Topology, Mesh, Hub)
	case s.Cheaters+s.Accusers >= s.Nodes:
		return fmt.Errorf("%d cheaters and %d accusers leave no honest node among %d: raise nodes, or lower cheaters", s.Cheaters, s.Accusers, s.Nodes)
	case s.Accusers > s.witnesses():
		return fmt.Errorf("accusers are witnesses, and this %s has %d: use a mesh with at least %d witnesses", s.Topology, s.witnesses(), s.Accusers)
	case s.Topology == Mesh && s.Peers == 0 && s.Witnesses == 0:
		return errors.New("a mesh without peers or witnesses has no links: raise one of them")
	case len(s.Fidelities) == 0:
		return errors.New("name at least one fidelity")
	case s.Duration < 0 || s.Duration > 24*time.Hour:
		return fmt.Errorf("duration cannot be %v: choose from 0s to 24h", s.Duration)
	case s.Links.Delay < 0 || s.Links.Delay > 2*time.Second:
		return fmt.Errorf("delay cannot be %v: choose from 0s to 2s", s.Links.Delay)
	}
	return nil
}

func (s Scenario) witnesses() int {
	if s.Topology == Hub {
		return 0
	}
	return min(s.Witnesses, s.Nodes)
}

// drawPages draws one for each image of the paper's tables, if the run needs so many.
func (s Scenario) drawPages() (files [][]byte) {
	const most = tableStep * tableRows
	width, height := s.PageWidth, s.PageWidth*2/3
	for i := range min(most, cmp.Or(s.Files, most), defaultBytes/len(s.Fidelities)/(width*height)+1) {
		files = append(files, pages.Draw(s.Seed*most+uint64(i), width, height, false).PNM())
	}
	return files
}

// images returns the files to send, each of which may be used many times.
func (s Scenario) images() (files [][]byte, err error) {
	if s.Images == "" {
		return s.drawPages(), nil
	}
	if info, err := os.Stat(s.Images); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder that can be read: name one with images, or none to have pages drawn", s.Images)
	}
	root, room := os.DirFS(s.Images), int64(maxImageBytes)
	err = fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := fs.Stat(root, name) // follows a link
		if err != nil || !info.Mode().IsRegular() || info.Size() > room {
			return err
		}
		data, err := fs.ReadFile(root, name)
		if err == nil && codec.Claims(data) {
			files, room = append(files, data), room-info.Size()
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the images in %s: %w", s.Images, err)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s holds no PNG, JPEG, TIFF, BMP, PNM or DICOM file of up to %s: name another folder", s.Images, humanize.IBytes(maxImageBytes))
	}
	return files, nil
}
