package admin

import (
	"context"
	"sync"

	"google.golang.org/grpc/tap"
)

// SeriesKey is the metadata by which a client keeps its files in order. Submit
// streams with the same value are queued in the order in which they were opened.
const SeriesKey = "edged-series"

// series has, for each series with a stream open, the place of its last one.
type series struct {
	mu   sync.Mutex
	last map[string]*place
}

// A place is a stream's in its series.
type place struct {
	after  <-chan struct{} // closed once the stream before has been queued, or has ended
	taken  chan struct{}
	placed func()
}

type placeKey struct{}

// join is called by a connection's reader, which alone sees streams in their order.
func (s *series) join(ctx context.Context, info *tap.Info) (context.Context, error) {
	names := info.Header.Get(SeriesKey)
	if len(names) == 0 {
		return ctx, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	name, p := names[0], &place{taken: make(chan struct{})}
	if before := s.last[name]; before != nil {
		p.after = before.taken
	}
	s.last[name] = p
	p.placed = sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if close(p.taken); s.last[name] == p {
			delete(s.last, name)
		}
	})
	context.AfterFunc(ctx, p.placed)
	return context.WithValue(ctx, placeKey{}, p), nil
}

// placeOf returns the zero place for a stream that is in no series.
func placeOf(ctx context.Context) place {
	if p, ok := ctx.Value(placeKey{}).(*place); ok {
		return *p
	}
	return place{}
}
