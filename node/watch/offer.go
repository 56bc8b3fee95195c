package watch

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/queue"
)

// patience is how many times longer an image without its end must stay
// unchanged. Its writer may only be pausing; but a damaged file is sent too.
const patience = 12

// offer queues a settled file for the peers that still lack it. The queue skips
// a version that it has just taken, so offering again after a crash is safe.
func (f *folder) offer(ctx context.Context, file *file) error {
	// A peer that was removed must not hold up the others.
	var known, left []identity.ID
	var refusal error
	for _, peer := range file.unqueued {
		if _, err := f.opt.Peers.Get(peer); err != nil {
			left, refusal = append(left, peer), err
		} else {
			known = append(known, peer)
		}
	}
	if len(known) == 0 {
		return refusal
	}

	src, err := openSource(f.path(file.rel))
	if err != nil {
		return err
	}
	defer src.file.Close()
	if src.stamp != file.stamp {
		return errOver
	}
	if time.Since(file.seen) < patience*f.opt.Settle && src.looksTruncated() {
		return errTruncated
	}
	jobs, err := f.opt.Queue.Add(ctx, queue.Request{
		Name: filepath.ToSlash(filepath.Join(filepath.Base(f.Path), file.rel)), ModTime: time.Unix(0, file.stamp.Modified),
		Body: src, Size: file.stamp.Size, To: known, Quality: f.Quality, Latest: true,
	})
	if err != nil {
		return err
	}
	for _, job := range jobs {
		if s := job.Status(); s.State == queue.Failed && s.ID == "" {
			left, refusal = append(left, s.Peer), cmp.Or(refusal, errors.New(s.Err))
		} else {
			file.jobs = append(file.jobs, job)
		}
	}
	file.unqueued = left
	return refusal
}

// delivered reports whether every peer has given its receipt.
func (file *file) delivered() bool {
	return len(file.unqueued) == 0 && !slices.ContainsFunc(file.jobs, func(job *queue.Job) bool { return job.Status().State != queue.Delivered })
}
