package admin

import (
	"context"
	"slices"
	"time"

	"github.com/edged/edged/node/internal/watch"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// AddWatch makes the daemon send every file that settles in a folder.
func (s *Service) AddWatch(_ context.Context, req *adminv1.AddWatchRequest) (res *adminv1.AddWatchResponse, err error) {
	w := req.Watch
	if w == nil {
		return nil, invalid("say which folder to watch")
	}
	if _, err := s.recipients(w.To); err != nil {
		return nil, err
	}
	folder, err := watch.Spec{
		Path: w.Dir, To: w.To, Every: time.Duration(w.EverySeconds * float64(time.Second)), Fidelity: w.Fidelity, MaxError: w.MaxError,
		Delete: w.Delete, Priority: w.Priority, NewestFirst: w.NewestFirst, Preview: w.Preview, Tags: w.Tags,
		PreviewSize: w.PreviewSize, Originals: w.Originals, OfferRetention: w.OfferRetention,
		Pin: w.Pin, Exclude: w.Exclude,
	}.Parse()
	if err == nil {
		folder, err = s.Node.Watcher().HideURL(folder)
	}
	if err != nil {
		return nil, err
	}
	// A peer is stored by its ID, so that it may be renamed. A group's members may change.
	folder.Targets = nil
	for _, name := range w.To {
		if p, err := s.Node.Peers().Find(name); err != nil {
			folder.Targets = append(folder.Targets, name)
		} else if !slices.Contains(folder.To, p.ID) {
			folder.To = append(folder.To, p.ID)
		}
	}
	return &adminv1.AddWatchResponse{Watch: s.watch(watch.Status{Folder: folder})}, s.Node.Watcher().Add(folder)
}

// ListWatches returns the watched folders.
func (s *Service) ListWatches(context.Context, *adminv1.ListWatchesRequest) (*adminv1.ListWatchesResponse, error) {
	res := new(adminv1.ListWatchesResponse)
	for _, w := range s.Node.Watcher().List() {
		res.Watches = append(res.Watches, s.watch(w))
	}
	return res, nil
}

// RemoveWatch stops watching a folder.
func (s *Service) RemoveWatch(_ context.Context, req *adminv1.RemoveWatchRequest) (*adminv1.RemoveWatchResponse, error) {
	return new(adminv1.RemoveWatchResponse), s.Node.Watcher().Remove(req.Dir)
}

func (s *Service) watch(w watch.Status) *adminv1.Watch {
	spec := w.Spec()
	out := &adminv1.Watch{
		Dir: text(spec.Path), EverySeconds: spec.Every.Seconds(), Fidelity: spec.Fidelity, MaxError: spec.MaxError,
		Delete: spec.Delete, Priority: spec.Priority, NewestFirst: spec.NewestFirst, Preview: spec.Preview, Tags: spec.Tags,
		PreviewSize: spec.PreviewSize, Originals: spec.Originals, OfferRetention: spec.OfferRetention,
		Pin: spec.Pin, Exclude: spec.Exclude, Managed: w.Managed, Error: text(w.Problem),
		Waiting: uint32(w.Waiting), Settling: uint32(w.Settling), Failing: uint32(w.Failing), Skipped: uint32(w.Skipped),
	}
	for _, name := range spec.To {
		out.To = append(out.To, s.Node.Targets().Describe(name))
	}
	for _, file := range w.Files {
		out.Files = append(out.Files, &adminv1.WatchedFile{Name: text(file.Name), State: file.State.String(), Reason: text(file.Reason)})
	}
	return out
}
