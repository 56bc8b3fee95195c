package admin

import (
	"context"
	"slices"
	"time"

	"github.com/edged/edged/node/watch"
	"github.com/edged/edged/node/watch/snapshot"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/inbox"
)

// AddWatch makes the daemon send every file that settles in a folder.
func (s *Service) AddWatch(_ context.Context, req *adminv1.AddWatchRequest) (res *adminv1.AddWatchResponse, err error) {
	w := req.Watch
	if w == nil {
		return nil, invalid("say which folder to watch")
	}
	folder := watch.Folder{Path: w.Dir}
	if snapshot.IsURL(w.Dir) || w.EverySeconds != 0 {
		if folder, err = s.Node.Watcher().NewCamera(w.Dir, time.Duration(w.EverySeconds*float64(time.Second))); err != nil {
			return nil, err
		}
	}
	folder.Delete, folder.NewestFirst, folder.Preview, folder.Tags = w.Delete, w.NewestFirst, w.Preview, w.Tags
	if err := inbox.CheckTags(w.Tags); err != nil {
		return nil, invalid("%v", err)
	}
	if _, err := s.recipients(w.To); err != nil {
		return nil, err
	}
	for _, name := range w.To {
		if p, err := s.Node.Peers().Find(name); err != nil { // a group, whose members may change
			folder.Targets = append(folder.Targets, name)
		} else if !slices.Contains(folder.To, p.ID) {
			folder.To = append(folder.To, p.ID)
		}
	}
	if folder.Quality, err = quality(w.Fidelity, w.MaxError); err != nil {
		return nil, err
	}
	if folder.Priority, err = priority(w.Priority); err != nil {
		return nil, err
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
	out := &adminv1.Watch{Dir: text(w.Path), Fidelity: w.Fidelity.String(), Delete: w.Delete, Managed: w.Managed, Error: text(w.Problem)}
	out.Priority, out.NewestFirst, out.Preview = w.Priority.String(), w.NewestFirst, w.Preview
	out.Tags = w.Tags
	if w.Camera != nil {
		out.EverySeconds = w.Camera.Every.Seconds()
	}
	out.Waiting, out.Settling, out.Failing, out.Skipped = uint32(w.Waiting), uint32(w.Settling), uint32(w.Failing), uint32(w.Skipped)
	for _, file := range w.Files {
		out.Files = append(out.Files, &adminv1.WatchedFile{Name: text(file.Name), State: file.State.String(), Reason: text(file.Reason)})
	}
	if w.HasBound() {
		out.MaxError = new(uint32(w.MaxError))
	}
	for _, name := range w.Named() {
		out.To = append(out.To, s.Node.Targets().Describe(name))
	}
	return out
}
