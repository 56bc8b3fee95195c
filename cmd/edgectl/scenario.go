package main

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/sim"
)

// scenarioFlags declares the settings of a simulation, for the command line and for its file.
func scenarioFlags(s *sim.Scenario) *pflag.FlagSet {
	f := pflag.NewFlagSet("scenario", pflag.ContinueOnError)
	f.Uint64Var(&s.Seed, "seed", s.Seed, "fixes who is paired, who cheats, what is sent and when faults strike")
	f.IntVar(&s.Nodes, "nodes", s.Nodes, "how many nodes, cheaters and accusers included")
	f.StringVar(&s.Topology, "topology", s.Topology, `"mesh", or "hub" for gateways behind NAT that send to one node`)
	f.IntVar(&s.Peers, "peers", s.Peers, "how many others each node of a mesh picks to pair with, besides the witnesses")
	f.IntVar(&s.Witnesses, "witnesses", s.Witnesses, "how many nodes of a mesh all others name as witnesses")

	f.IntVar(&s.Cheaters, "cheaters", s.Cheaters, "how many nodes sign false receipts")
	f.StringSliceVar(&s.Cheats, "cheats", nil, "how they cheat, in turn: "+strings.Join(sim.Cheats(), ", ")+" (default all)")
	f.IntVar(&s.Accusers, "accusers", s.Accusers, "how many witnesses collude to accuse an honest node")
	f.IntVar(&s.Impostors, "impostors", s.Impostors, "how many strangers take an honest node's address for a while")
	f.IntVar(&s.Tamperers, "tamperers", s.Tamperers, "how many attackers change messages on the path to an honest node")

	f.IntVar(&s.Files, "files", s.Files, "how many files honest nodes send each other (default 130 for each fidelity, fewer if they are large)")
	f.StringVar(&s.Images, "images", s.Images, "a `folder` of images to send (default: drawn pages)")
	f.IntVar(&s.PageWidth, "page-width", s.PageWidth, "the width of drawn pages, in pixels")
	f.Func("fidelity", "a `list` of fidelities, used in turn (default exact,text,bounded,latent)", func(list string) error {
		s.Fidelities = nil
		for name := range strings.SplitSeq(list, ",") {
			fidelity, err := codec.ParseFidelity(strings.TrimSpace(name))
			if err != nil {
				return err
			}
			s.Fidelities = append(s.Fidelities, fidelity)
		}
		return nil
	})
	f.IntVar(&s.MaxError, "max-error", s.MaxError, "for the text and bounded fidelities")

	f.DurationVar(&s.Duration, "duration", s.Duration, "the time over which files and faults are spread")
	f.DurationVar(&s.Links.Delay, "delay", s.Links.Delay, "of each link, one way")
	f.Func("bandwidth", "the `rate` of each link, such as 125kB/s (default no limit)", func(rate string) error {
		var c config.Config
		err := c.Set("bandwidth_limit", rate)
		s.Links.Bandwidth = c.BandwidthLimit
		return errors.Unwrap(err) // without the daemon's name for it
	})
	f.BoolVar(&s.Links.Loopback, "loopback", false, "use TCP on 127.0.0.1 in place of links in memory")
	f.IntVar(&s.Cuts, "cuts", s.Cuts, "how often a node's connections are broken")
	f.IntVar(&s.Partitions, "partitions", s.Partitions, "how often the network is split in two for a while")
	f.IntVar(&s.Restarts, "restarts", s.Restarts, "how often a node is stopped for a while")
	return f
}

// loadScenario sets each flag that a TOML file names and the command line did not.
func loadScenario(path string, flags *pflag.FlagSet) error {
	data, err := config.ReadText(path)
	if err != nil {
		return fmt.Errorf("reading the scenario: %w", err)
	}
	var settings map[string]any
	if err := toml.Unmarshal(data, &settings); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			path = fmt.Sprintf("%s, line %d", path, line)
		}
		return fmt.Errorf(`%s: %w; write each setting once, as nodes = 20 or delay = "50ms"`, path, err)
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		name := strings.ReplaceAll(key, "_", "-")
		value, err := flagText(settings[key])
		switch {
		case err != nil:
		case flags.Lookup(name) == nil:
			err = errors.New("there is no such setting; `edgectl sim --help` lists them")
		case flags.Changed(name):
		case name == "images" && value != "" && !filepath.IsAbs(value):
			err = flags.Set(name, filepath.Join(filepath.Dir(path), value))
		default:
			err = flags.Set(name, value)
		}
		if err != nil {
			return fmt.Errorf("%s: %s: %w", path, key, err)
		}
	}
	return nil
}

// flagText writes a TOML value as it would stand on the command line.
func flagText(value any) (string, error) {
	switch value := value.(type) {
	case map[string]any:
		return "", errors.New("a scenario has no sections; remove the heading")
	case float64: // 1.000 may mean one or a thousand
		return "", errors.New(`write a whole number, or a text with its unit, such as "1.5s"`)
	case []any:
		var list []string
		for _, item := range value {
			list = append(list, fmt.Sprint(item))
		}
		return strings.Join(list, ","), nil
	}
	return fmt.Sprint(value), nil
}
