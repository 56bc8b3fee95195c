package watch

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/snapshot"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/storage/inbox"
)

// A Spec is a watch as people write it: through the admin API, or in a fleet's
// settings. What is left empty has its default.
type Spec struct {
	Path  string        `toml:"path"` // or a camera's whole URL
	To    []string      `toml:"-"`
	Every time.Duration `toml:"-"`

	Fidelity    string            `toml:"fidelity,omitempty"`
	MaxError    *uint32           `toml:"max_error,omitempty"`
	Delete      bool              `toml:"delete,omitempty"`
	Priority    string            `toml:"priority,omitempty"`
	NewestFirst bool              `toml:"newest_first,omitempty"`
	Preview     bool              `toml:"preview,omitempty"`
	Tags        map[string]string `toml:"tags,omitempty"`

	PreviewSize    uint32 `toml:"preview_size,omitempty"`
	Originals      string `toml:"originals,omitempty"`
	OfferRetention int64  `toml:"-"`

	Pin     string   `toml:"pin,omitempty"`
	Exclude []string `toml:"exclude,omitempty"`
}

// Parse makes the checks that hold on any node. A camera still has its URL as Path; see Watcher.HideURL.
func (s Spec) Parse() (f Folder, err error) {
	f = Folder{Path: s.Path, Targets: s.To, Delete: s.Delete, NewestFirst: s.NewestFirst, Preview: s.Preview, Tags: s.Tags}
	if s.Every != 0 || snapshot.IsURL(s.Path) {
		if _, err := checkCamera(s.Path, s.Every); err != nil {
			return f, err
		}
		f.Camera = &Camera{Every: s.Every}
	}
	if f.Quality, err = outbox.ParseQuality(s.Fidelity, s.MaxError); err == nil {
		f.Priority, err = outbox.ParsePriority(s.Priority)
	}
	f.Exclude = s.Exclude
	if err == nil && s.Pin != "" {
		if !strings.HasPrefix(strings.ToLower(s.Path), "https://") {
			return f, fmt.Errorf("%w: a pin is for a camera's URL that starts with https://", ErrInvalid)
		}
		f.Camera.Pin, err = snapshot.ParsePin(s.Pin)
	}
	f.PreviewSize, f.OfferRetention = int(s.PreviewSize), s.OfferRetention
	if err == nil {
		f.SendChanged, err = outbox.ParseOriginals(s.Originals)
	}
	if err != nil {
		return f, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return f, f.validate()
}

// Spec is the inverse of Parse.
func (f Folder) Spec() Spec {
	s := Spec{
		Path: f.Path, To: f.Named(), Fidelity: f.Fidelity.String(), Delete: f.Delete,
		Priority: f.Priority.String(), NewestFirst: f.NewestFirst, Preview: f.Preview, Tags: f.Tags,
	}
	s.Exclude = f.Exclude
	if f.Camera != nil {
		s.Every, s.Pin = f.Camera.Every, f.Camera.Pin
	}
	s.PreviewSize, s.OfferRetention = uint32(f.PreviewSize), f.OfferRetention
	if f.SendChanged {
		s.Originals = "changed"
	} else if f.Preview {
		s.Originals = "asked"
	}
	if f.HasBound() {
		s.MaxError = new(uint32(f.MaxError))
	}
	return s
}

// validate says what is wrong with a watch whatever the node that is to run it.
func (f Folder) validate() error {
	var why string
	switch shown := snapshot.Shown(f.Path); {
	case f.Camera == nil && !filepath.IsAbs(f.Path):
		why = fmt.Sprintf("give the absolute path of %q", f.Path)
	case f.Camera != nil && f.Delete:
		why = "a camera has no files to delete"
	case f.Camera != nil && len(f.Exclude) > 0:
		why = "a camera has no files to exclude"
	case slices.ContainsFunc(f.Exclude, func(glob string) bool { return strings.HasPrefix(glob, filepath.Clean(f.Path)+"/") }):
		why = "write what to exclude as a path within " + shown + ", without that"
	case len(f.Named()) == 0:
		why = "name a peer or a group, to say where the files of " + shown + " go"
	case f.Delete && f.Fidelity != codec.Exact:
		why = "delete needs the fidelity exact, or the originals in " + shown + " would be lost"
	case f.OfferRetention < 0, f.OfferRetention > 0 && (!f.Delete || !f.Preview):
		why = "a watch has an offer_retention of its own only with preview and delete; other originals come under the node's"
	default:
		err := cmp.Or(checkGlobs(f.Exclude), outbox.CheckPreview(f.Preview, f.PreviewSize, f.SendChanged), f.Check(), inbox.CheckTags(f.Tags))
		if err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		return nil
	}
	return fmt.Errorf("%w: %s", ErrInvalid, why)
}
