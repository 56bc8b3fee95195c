package analysis

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/ciphers"
	"github.com/edged/edged/lab/internal/cyclegan"
	"github.com/edged/edged/lab/internal/imagefile"
	"github.com/edged/edged/lab/internal/qwlstm"
)

// Column is all that was found of one cipher.
type Column struct {
	Statistics
	Damaged map[string]Recovery `json:"damaged"`
	Attacks Attacks             `json:"known_plaintext"`
	Broken  bool                `json:"broken"` // an attack came clearly nearer to the target than a guess does
}

// Result is one analysis.
type Result struct {
	Image      string       `json:"image"`
	Columns    []Column     `json:"ciphers"` // the three schemes, then the daemon's sealing
	Walks      []Statistics `json:"walks"`   // qw-lstm without its LSTM
	Guess      Recovery     `json:"guess"`   // the mean of the known images
	PGD        PGD          `json:"pgd"`
	StarterKey bool         `json:"starter_key"` // no CycleGAN key was given

	plain, target *measure.Image
	known         []*measure.Image
	realKnown     int // the rest are synthetic
}

// brokenBy is in dB: an error that is a fifth smaller.
const brokenBy = 2

// Stages is how many times [Run] reports progress.
const Stages = 6

// Run analyses the first image at paths. The next ones are the attacker's
// known plaintexts. A scheme with no key among keys gets a new one.
func Run(ctx context.Context, paths []string, keys []*ciphers.Key, progress func()) (*Result, error) {
	r := new(Result)
	if err := r.load(ctx, paths); err != nil {
		return nil, err
	}
	byScheme, err := r.complete(ctx, keys)
	if err != nil {
		return nil, err
	}
	var subjects []subject
	for _, scheme := range ciphers.Schemes() {
		subjects = append(subjects, keySubject(byScheme[scheme]))
	}
	for _, s := range append(subjects, sealingSubject()) {
		if err := errors.Join(r.addColumn(s), ctx.Err()); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		progress()
	}
	for _, source := range []qwlstm.Source{qwlstm.WalkAlone, qwlstm.PaperWalk} {
		st, err := walkSubject(byScheme[ciphers.QWLSTM], source).statistics(r.plain)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		r.Walks = append(r.Walks, st)
		progress()
	}
	r.Guess = compare(r.target, average(r.known))
	for i, c := range r.Columns {
		best := c.Attacks.Best()
		r.Columns[i].Broken = best.Exact || best.PSNR > r.Guess.PSNR+brokenBy && best.SSIM > r.Guess.SSIM
	}
	r.PGD, err = pgd(byScheme[ciphers.CycleGAN].Cipher.(*cyclegan.Key), r.target)
	return r, err
}

func (r *Result) load(ctx context.Context, paths []string) error {
	small := func(m *measure.Image) *measure.Image {
		return imagefile.Grey(imagefile.Resize(m, attackSide, attackSide))
	}
	err := imagefile.Walk(ctx, paths, func(path string, m *measure.Image) {
		if r.plain == nil {
			r.Image, r.plain, r.target = filepath.Base(path), m, small(m)
		} else if len(r.known) < knownImages {
			// An attacker who knew the target itself would have nothing to do.
			if m = small(m); !compare(r.target, m).Exact {
				r.known = append(r.known, m)
			}
		}
	})
	if err != nil {
		return err
	}
	if min(r.plain.Width, r.plain.Height) < measure.SSIMWindow {
		return fmt.Errorf("%s is too small to measure: it needs %d pixels a side", r.Image, measure.SSIMWindow)
	}
	r.realKnown = len(r.known)
	r.known = append(r.known, imagefile.Synthetic(knownImages-r.realKnown, attackSide)...)
	return nil
}

func (r *Result) complete(ctx context.Context, keys []*ciphers.Key) (byScheme map[string]*ciphers.Key, err error) {
	byScheme = map[string]*ciphers.Key{}
	for _, key := range keys {
		if byScheme[key.Scheme] != nil {
			return nil, fmt.Errorf("two keys are for %s: give one for each scheme at most", key.Scheme)
		}
		byScheme[key.Scheme] = key
	}
	if r.StarterKey = byScheme[ciphers.CycleGAN] == nil; r.StarterKey {
		starter, err := cyclegan.StarterKey(ctx, r.known)
		if err != nil {
			return nil, err
		}
		if byScheme[ciphers.CycleGAN], err = ciphers.ParseKey(ciphers.CycleGAN, starter.Bytes()); err != nil {
			return nil, err
		}
	}
	for _, scheme := range ciphers.Schemes() {
		if byScheme[scheme] == nil {
			if byScheme[scheme], err = ciphers.NewKey(ctx, scheme); err != nil {
				return nil, err
			}
		}
	}
	return byScheme, nil
}

func (r *Result) addColumn(s subject) error {
	st, err := s.statistics(r.plain)
	if err != nil {
		return err
	}
	cipher, err := s.load(false)
	if err != nil {
		return err
	}
	attacks, err := attack(cipher, r.target, r.known)
	r.Columns = append(r.Columns, Column{Statistics: st, Damaged: s.damaged(r.plain, st), Attacks: attacks})
	return err
}
