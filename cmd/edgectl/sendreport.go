package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/delivery"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/inbox"
)

// patience is how long "send" stays once every transfer that is left has met a setback.
const patience = 3 * time.Second

// sendReport follows the transfers of one send, and prints a line for each.
type sendReport struct {
	app    *app
	sender *sender
	bar    *progressbar.ProgressBar

	manifests   map[string]bool     // by name
	incomplete  []*adminv1.Transfer // manifests whose batches are to be sent whole
	unsubmitted int
	open        map[string]*openTransfer
	moving      int                          // open transfers that are not held up
	latest      map[string]*adminv1.Transfer // updates, which may overtake the answer to a submission

	delivered, skipped, offered, discarded, queued, failed int
	bytes, wireBytes                                       int64
	firstFailure                                           string
	printErr                                               error
}

type openTransfer struct {
	files  []string // several if they have one name and the same contents
	last   *adminv1.Transfer
	shown  int64  // bytes counted in the bar
	heldUp bool   // it has had a setback, and no progress since
	reason string // of the last setback
}

func newReport(a *app, s *sender, sources []source) *sendReport {
	total := int64(1) // the bar fills only when the last receipt is in
	manifests := map[string]bool{}
	for _, src := range sources {
		if src.role == inbox.Manifest {
			manifests[inbox.ValidName(src.name)] = true
		}
		total += src.size * int64(len(s.to))
	}
	return &sendReport{
		app: a, sender: s, unsubmitted: len(sources), manifests: manifests,
		bar:  a.progressBar(total, "sending", progressbar.OptionThrottle(100*time.Millisecond)),
		open: map[string]*openTransfer{}, latest: map[string]*adminv1.Transfer{},
	}
}

// collect reports true when there is nothing more to wait for, and false if ctx ends first.
func (r *sendReport) collect(ctx context.Context, submissions <-chan submission, updates <-chan *adminv1.Transfer) bool {
	defer func() { _ = r.bar.Clear() }()
	var giveUp <-chan time.Time
	for r.unsubmitted > 0 || len(r.open) > 0 {
		if r.unsubmitted > 0 || r.moving > 0 || r.sender.wait {
			giveUp = nil
		} else if giveUp == nil {
			giveUp = time.After(patience)
		}
		select {
		case s := <-submissions:
			r.submitted(s)
		case t := <-updates:
			r.update(t)
		case <-giveUp:
			return true
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (r *sendReport) submitted(s submission) {
	r.unsubmitted--
	if s.err != nil {
		for _, peer := range r.sender.to {
			r.line(s.path, &adminv1.Transfer{Name: s.name, Peer: peer, Bytes: s.size, Status: admin.Failed, Error: explainFileError(s.err)})
		}
	}
	for _, t := range s.transfers {
		if r.sender.noWait || r.settled(t) {
			_ = r.bar.Add64(t.Bytes)
			r.line(s.path, t)
			continue
		}
		if o := r.open[t.Id]; o != nil {
			o.files = append(o.files, s.path)
			continue
		}
		r.open[t.Id] = &openTransfer{files: []string{s.path}}
		r.moving++
		r.update(cmp.Or(r.latest[t.Id], t))
	}
}

func (r *sendReport) update(t *adminv1.Transfer) {
	if r.unsubmitted > 0 {
		r.latest[t.Id] = t
	}
	o := r.open[t.Id]
	if o == nil {
		return
	}
	if !o.heldUp {
		r.moving--
	}
	if r.settled(t) {
		delete(r.open, t.Id)
		_ = r.bar.Add64(t.Bytes - o.shown)
		for _, file := range o.files {
			r.line(file, t)
		}
		return
	}
	if done := int64(t.Progress * float64(t.Bytes)); done > o.shown {
		_ = r.bar.Add64(done - o.shown)
		o.shown = done
	}
	switch {
	case t.Status == admin.Waiting || t.Status == admin.Relayed || t.Status == admin.Offered:
		o.heldUp, o.reason = true, t.Error
	case t.Progress > o.last.GetProgress():
		o.heldUp = false
	}
	if !o.heldUp {
		r.moving++
	}
	o.last = t
}

func (r *sendReport) settled(t *adminv1.Transfer) bool {
	return t.Status == admin.Delivered || t.Status == admin.Failed || t.Status == admin.Discarded || t.Status == admin.Offered && r.sender.preview
}

// line prints and counts the outcome for one file and peer.
func (r *sendReport) line(file string, t *adminv1.Transfer) {
	var text string
	switch {
	case t.Status == admin.Failed && r.manifests[t.Name] && !r.sender.again && strings.Contains(t.Error, delivery.MemberGone):
		r.incomplete = append(r.incomplete, t)
		return
	case t.Status == admin.Failed:
		r.failed++
		r.firstFailure = cmp.Or(r.firstFailure, file+": "+t.Error)
		text = withReason("failed", t.Error)
	case t.Status == admin.Discarded:
		r.discarded++
		text = withReason("discarded", t.Error) + "; --again sends it anyway"
	case t.Skipped:
		r.skipped++
		t.Id = cmp.Or(t.EarlierId, t.Id) // under which its receipt is
		text = "already delivered; --again sends it anyway"
	case t.Status == admin.Offered && r.sender.preview:
		r.offered++
		text = fmt.Sprintf("preview delivered, %s; %s", size(t.WireBytes), t.Error)
	case t.Status == admin.Delivered:
		r.delivered++
		r.bytes += t.Bytes
		r.wireBytes += t.WireBytes
		text = fmt.Sprintf("delivered, %s, %s, error %.2f (threshold %.2f), %s",
			saving(t.Bytes, t.WireBytes), t.Fidelity, t.ReconstructionError, t.Threshold, withReason("route "+t.Route, t.Reason))
		if t.StoredAs != t.Name {
			text += ", stored as " + t.StoredAs
		}
	default:
		r.queued++
		t.Status = admin.Queued
		text = withReason("queued", t.Error)
	}
	if t.Status == admin.Delivered && t.Batch == inbox.Manifest.String() {
		text = fmt.Sprintf(`the batch is complete; "edgectl receipt export %s" saves its receipt`, t.Id)
	}
	if t.Warning = cmp.Or(t.Warning, r.leftBehind(t)); t.Warning != "" {
		text += "; " + t.Warning
	}
	fields := admin.Plain(t)
	fields["file"] = file
	_ = r.bar.Clear()
	r.printErr = cmp.Or(r.printErr, r.app.print(fields, "%s -> %s: %s", file, t.Peer, text))
}

// leftBehind says what an earlier transfer of the same file, which stands for this one, lacks.
func (r *sendReport) leftBehind(t *adminv1.Transfer) string {
	switch {
	case t.Status == admin.Failed:
	case r.manifests[t.Name] && t.Batch != inbox.Manifest.String():
		return "the batch is not confirmed, since its list was sent before as a plain file; --again sends it anew"
	case len(r.sender.tags) > 0 && !maps.Equal(r.sender.tags, t.Tags):
		return "these tags do not arrive, since the file was sent before without them; --again sends it anew"
	}
	return ""
}

// finish prints what is still queued and the totals, and fails if any file did.
func (r *sendReport) finish() error {
	for _, o := range slices.SortedFunc(maps.Values(r.open), func(a, b *openTransfer) int { return slices.Compare(a.files, b.files) }) {
		o.last.Error = o.reason
		for _, file := range o.files {
			r.line(file, o.last)
		}
	}
	total := r.delivered + r.skipped + r.offered + r.discarded + r.queued + r.failed
	if !r.app.json {
		if total > 1 && r.delivered > 0 {
			fmt.Printf("%d of %d delivered, %s.\n", r.delivered+r.skipped, total, saving(r.bytes, r.wireBytes))
		}
		if r.queued > 0 {
			fmt.Printf("%d queued. The daemon delivers them when it can; see \"edgectl queue\".\n", r.queued)
		}
	}
	switch {
	case r.failed == 0:
		return r.printErr
	case total == 1:
		return errors.New(r.firstFailure)
	}
	return fmt.Errorf("%d of %d failed, first %s", r.failed, total, r.firstFailure)
}

func explainFileError(err error) string {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "no such file or folder; check the path"
	case errors.Is(err, fs.ErrPermission):
		return "permission denied; run edgectl as a user who may read it"
	}
	return status.Convert(err).Message()
}
