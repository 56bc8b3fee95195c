package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/edged/edged/internal/snapshot"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/watch"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
)

// ErrInvalid says that settings cannot be used.
var ErrInvalid = errors.New("invalid settings")

const (
	maxFile, maxWatches = 32 << 10, 32
	// minBandwidth leaves a gateway enough to reach the broker in time, and so to get its next settings.
	minBandwidth = 4000
)

// A file is the TOML that `fleet configure` takes. A size may be a number or a string.
type file struct {
	Bandwidth      any `toml:"bandwidth_limit,omitempty"`
	Allowance      any `toml:"allowance,omitempty"`
	AllowanceDay   any `toml:"allowance_day,omitempty"`
	OfferRetention any `toml:"offer_retention,omitempty"`
	nodeFile
	Watch []fileWatch `toml:"watch,omitempty"`
}

// A fileWatch adds the fields that TOML has no type for.
type fileWatch struct {
	watch.Spec
	Every          string `toml:"every,omitempty"`
	OfferRetention any    `toml:"offer_retention,omitempty"`
	To             any    `toml:"to"` // a target, or a list of them
	// LoginHidden marks a path that redact has shortened. Stored like that, the camera would refuse every request.
	LoginHidden bool `toml:"login_hidden,omitempty"`
}

// upgradeMark goes before the priority of a watch with settings that came after 0.2. A gateway
// that would ignore those then refuses the watch, and quotes this as its reason.
const upgradeMark = "upgrade this gateway, which does not know all of this watch's settings. "

const knownKeys = "allowance, allowance_day, bandwidth_limit, offer_retention, log_level, send_memory, receive_memory, watch_settle, and under [[watch]] path, every, pin, exclude, tags, to, fidelity, max_error, delete, priority, newest_first, preview, preview_size, originals and offer_retention"

func parse(text []byte) (*fleetv1.Settings, error) {
	if len(text) > maxFile {
		return nil, fmt.Errorf("the file has more than %d bytes", maxFile)
	}
	s, err := parseStored(text)
	for _, w := range s.GetWatches() {
		if err == nil && snapshot.IsURL(w.Path) {
			_, err = snapshot.ParseNew(w.Path)
		}
	}
	return s, err
}

// parseStored takes any length, since format may write more than the operator did, and any URL that an earlier release took.
func parseStored(text []byte) (*fleetv1.Settings, error) {
	var f file
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&f)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("line %d: %q cannot be set from afar; the settings are %s", line, strings.Join(unknown.Errors[0].Key(), "."), knownKeys)
	} else if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return nil, fmt.Errorf("line %d: %w", line, err)
	} else if err != nil {
		return nil, err
	}

	s, cfg := new(fleetv1.Settings), config.Default()
	var errs []error
	given := func(name string, value any) bool {
		if value != nil {
			errs = append(errs, cfg.Set(name, fmt.Sprint(value)))
		}
		return value != nil
	}
	if given("bandwidth_limit", f.Bandwidth) {
		s.BandwidthLimit = &cfg.BandwidthLimit
	}
	if given("allowance", f.Allowance) {
		s.Allowance = &cfg.Allowance
	}
	if given("allowance_day", f.AllowanceDay) {
		s.AllowanceDay = new(int64(cfg.AllowanceDay))
	}
	if given("offer_retention", f.OfferRetention) {
		s.OfferRetention = new(cfg.OfferRetention)
	}
	errs = append(errs, f.parse(s))
	for _, w := range f.Watch {
		if w.LoginHidden {
			return nil, fmt.Errorf("%s was shown without its login and query; write them into its path again, and remove login_hidden", snapshot.Shown(w.Path))
		}
		out := &fleetv1.Watch{Path: w.Path, Fidelity: w.Fidelity, MaxError: w.MaxError, Delete: w.Delete, Priority: w.Priority, NewestFirst: w.NewestFirst, Preview: w.Preview}
		out.Pin, out.Exclude, out.Tags = w.Pin, w.Exclude, w.Tags
		if out.PreviewSize, out.Originals = w.PreviewSize, w.Originals; given("offer_retention", w.OfferRetention) {
			out.OfferRetention = cfg.OfferRetention
		}
		if w.Pin != "" || len(w.Exclude) > 0 || len(w.Tags) > 0 || w.PreviewSize != 0 || w.Originals == "changed" || out.OfferRetention != 0 {
			out.Priority = upgradeMark + out.Priority
		}
		if w.Every != "" {
			every, err := time.ParseDuration(w.Every)
			if out.EveryMs = every.Milliseconds(); err != nil {
				errs = append(errs, fmt.Errorf(`every is %q; write a time such as "10m"`, w.Every))
			}
		}
		to, isList := w.To.([]any)
		if !isList && w.To != nil {
			to = []any{w.To}
		}
		for _, target := range to {
			out.To = append(out.To, fmt.Sprint(target))
		}
		if slices.ContainsFunc(s.Watches, samePath(out)) {
			errs = append(errs, fmt.Errorf("%s is watched twice", snapshot.Shown(w.Path)))
		}
		_, err := folder(out)
		s.Watches, errs = append(s.Watches, out), append(errs, err)
	}
	return s, cmp.Or(append(errs, checkLimits(s))...)
}

// format writes a file that parses as s.
func format(s *fleetv1.Settings) ([]byte, error) {
	number := func(n *int64) any {
		if n == nil {
			return nil
		}
		return *n
	}
	f := file{Bandwidth: number(s.BandwidthLimit), Allowance: number(s.Allowance), AllowanceDay: number(s.AllowanceDay), OfferRetention: number(s.OfferRetention)}
	f.nodeFile = formatNode(s)
	for _, w := range s.GetWatches() {
		out := fileWatch{Spec: spec(w), To: w.GetTo()}
		if w.GetOfferRetention() != 0 {
			out.OfferRetention = w.GetOfferRetention()
		}
		if w.GetEveryMs() != 0 {
			out.Every = (time.Duration(w.GetEveryMs()) * time.Millisecond).String()
		}
		f.Watch = append(f.Watch, out)
	}
	return toml.Marshal(f)
}

// redact writes a file that names cameras anew, without their logins and queries or its comments.
func redact(text []byte) ([]byte, error) {
	var f file
	if err := toml.Unmarshal(text, &f); err != nil {
		return nil, err
	}
	cameras := false
	for i, w := range f.Watch {
		cameras = cameras || snapshot.IsURL(w.Path)
		if u, err := snapshot.Parse(w.Path); err == nil {
			f.Watch[i].LoginHidden = u.User != nil || u.RawQuery != ""
		}
		f.Watch[i].Path = snapshot.Shown(w.Path)
	}
	if !cameras {
		return text, nil
	}
	return toml.Marshal(f)
}

func samePath(a *fleetv1.Watch) func(*fleetv1.Watch) bool {
	return func(b *fleetv1.Watch) bool { return filepath.Clean(a.GetPath()) == filepath.Clean(b.GetPath()) }
}

// checkLimits is for the owner, and again for the gateway.
func checkLimits(s *fleetv1.Settings) error {
	switch rate := s.GetBandwidthLimit(); {
	case rate != 0 && rate < minBandwidth:
		return errors.New(`a bandwidth_limit under "4 kB/s" could cut the gateway off from its next settings`)
	case s.GetAllowance() != 0 && s.GetAllowance() < config.MinAllowance, s.GetAllowanceDay() < 0, s.GetAllowanceDay() > 31:
		return errors.New("the allowance or its day is out of range")
	case s.GetOfferRetention() < 0:
		return errors.New("offer_retention is out of range")
	case len(s.GetWatches()) > maxWatches:
		return fmt.Errorf("a gateway can be given at most %d watches", maxWatches)
	}
	return checkNodeLimits(s)
}

func spec(w *fleetv1.Watch) watch.Spec {
	return watch.Spec{
		Path: w.GetPath(), To: w.GetTo(), Every: time.Duration(w.GetEveryMs()) * time.Millisecond, Fidelity: w.GetFidelity(), MaxError: w.MaxError,
		Delete: w.GetDelete(), Priority: strings.TrimPrefix(w.GetPriority(), upgradeMark), NewestFirst: w.GetNewestFirst(), Preview: w.GetPreview(),
		PreviewSize: w.GetPreviewSize(), Originals: w.GetOriginals(), OfferRetention: w.GetOfferRetention(),
		Pin: w.GetPin(), Exclude: w.GetExclude(), Tags: w.GetTags(),
	}
}

func folder(w *fleetv1.Watch) (watch.Folder, error) {
	for _, target := range w.GetTo() {
		if peers.CheckName(outbox.Via(target).Group()) != nil {
			return watch.Folder{}, fmt.Errorf(`%q is not a member's name, "@group" or "any@group"`, target)
		}
	}
	return spec(w).Parse()
}

// merge lays later settings over earlier ones. A watch replaces one with the same path.
func merge(into, later *fleetv1.Settings) {
	if later == nil {
		return
	}
	into.BandwidthLimit = cmp.Or(later.BandwidthLimit, into.BandwidthLimit)
	into.OfferRetention = cmp.Or(later.OfferRetention, into.OfferRetention)
	into.Allowance, into.AllowanceDay = cmp.Or(later.Allowance, into.Allowance), cmp.Or(later.AllowanceDay, into.AllowanceDay)
	mergeNode(into, later)
	for _, w := range later.Watches {
		into.Watches = append(slices.DeleteFunc(into.Watches, samePath(w)), w)
	}
}
