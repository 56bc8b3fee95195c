package delivery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/wake"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/references"
)

var errNoReference = refuse(peerv1.Reason_REASON_UNKNOWN_REFERENCE, "it does not have the reference")

// awaitingDecode are the incoming attempts of one source that have yet to be decoded,
// in the order of their headers. Exchange.mu guards them.
type awaitingDecode struct {
	list    []*incoming
	changed wake.Broadcast
}

func (in *incoming) source() references.Key {
	return references.Key{Peer: in.s.peer, Source: in.Header.GetSource()}
}

// enterSeries is called by the session's reader, which sees the headers in order.
func (in *incoming) enterSeries() {
	x, key := in.s.x, in.source()
	if key.Source == 0 {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.awaitingDecode[key] == nil {
		x.awaitingDecode[key] = new(awaitingDecode)
	}
	x.awaitingDecode[key].list = append(x.awaitingDecode[key].list, in)
}

// leaveSeries may be called more than once.
func (in *incoming) leaveSeries() {
	x, key := in.s.x, in.source()
	x.mu.Lock()
	defer x.mu.Unlock()
	if l := x.awaitingDecode[key]; l != nil {
		if l.list = slices.DeleteFunc(l.list, func(other *incoming) bool { return other == in }); len(l.list) == 0 {
			delete(x.awaitingDecode, key)
		}
		l.changed.Raise()
	}
}

// hasReference reports whether the reference that a stream needs is here, if it
// needs one. If it may yet follow from an earlier attempt, later says when to ask again.
func (in *incoming) hasReference(first codec.Frame) (has bool, later <-chan struct{}) {
	x, key := in.s.x, in.source()
	id, needed := codec.ReferenceOf(first)
	if !needed || key.Source == 0 {
		return !needed, nil
	}
	x.mu.Lock()
	if l := x.awaitingDecode[key]; l != nil && l.list[0] != in {
		later = l.changed.Next()
	}
	x.mu.Unlock()
	return x.received.Has(key, id), later
}

// awaitReference lets the files before this one be decoded first.
func (in *incoming) awaitReference() error {
	first, err := in.frames.read(false)()
	if err != nil {
		return nil //nolint:nilerr // The decoder meets it too, and knows what it means.
	}
	timeout := time.NewTimer(10 * in.s.x.opt.Config.ProgressTimeout)
	defer timeout.Stop()
	for {
		has, later := in.hasReference(first)
		switch {
		case has:
			return nil
		case later == nil && in.s.Ended():
			return errCutOff // and so was the file before. Both are resumed.
		case later == nil:
			return errNoReference
		}
		select {
		case <-later:
		case <-timeout.C:
			return errNoReference
		case <-in.ctx.Done():
			return context.Cause(in.ctx)
		}
	}
}

// useReferences fills in opt, and returns what to call when the decoder is done.
func (in *incoming) useReferences(opt *codec.DecodeOptions) (decoded func(*codec.Result, error)) {
	x, key := in.s.x, in.source()
	if key.Source == 0 {
		return func(*codec.Result, error) {}
	}
	end := func() {}
	if x.keepsReferences(key.Peer) {
		opt.Learn = x.received.Wanted(key, false)
		use := x.received.Use(key)
		opt.References, opt.Disk.Shelf, end = use.Get, use.Shelf(), use.End
	}
	return func(result *codec.Result, err error) {
		defer in.leaveSeries()
		defer end()
		switch {
		case errors.Is(err, codec.ErrUnknownReference) && (container.IsTooLarge(err) || errors.Is(err, codec.ErrNotStored)):
			x.received.Decline(key)
		case err != nil:
		case result.Next != nil:
			x.putReference(x.received, key, result.Next, true)
		default:
			in.declined = result.Route != codec.RouteBytes
		}
	}
}
