package delivery

import (
	"context"
	"errors"

	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Carry returns a session over a link that someone carries, such as a drive. Only its caller sends over it.
func (x *Exchange) Carry(l Link) (s *Session, end func()) {
	s = newSession(context.Background(), x, l) // each attempt has a context of its own
	return s, func() { s.cancel(nil) }
}

// Taken is what became of a file that was carried here.
type Taken struct {
	Name     string
	Repeated bool  // it had come before
	Err      error // nil if there is a receipt for it
}

var errUnopened = errors.New("it cannot be opened, as when it is sealed to a key that this node no longer has")

// TakeCarried acts on a carried link's messages, which are of one attempt. wait
// must return once the link is no longer held. By then all answers have been sent.
func (x *Exchange) TakeCarried(ctx context.Context, l Link, wait func()) Taken {
	if !x.beginWork() {
		return Taken{Err: context.Canceled}
	}
	defer x.work.Done()
	s := newSession(ctx, x, l)
	s.taken = &Taken{Err: errUnopened}
	s.end(s.read())
	wait()
	for len(s.posted) > 0 {
		if err := l.Send(s.ctx, <-s.posted); err != nil {
			return Taken{Err: err}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.taken
}

// noteCarried tells TakeCarried how the attempt has ended.
func (in *incoming) noteCarried(err error) {
	if in.s.taken == nil {
		return
	}
	taken := Taken{Name: string(in.Header.GetName()), Repeated: in.repeated, Err: err}
	if r := refusalFor(err); r.Reason == peerv1.Reason_REASON_SETTLED {
		taken.Repeated, taken.Err = true, nil
	} else if errors.As(err, &r) {
		taken.Err = errors.New("this node refused it: " + r.Detail)
	}
	in.s.mu.Lock()
	defer in.s.mu.Unlock()
	*in.s.taken = taken
}

// KeyMessage tells a peer which key to seal to.
func (x *Exchange) KeyMessage() *peerv1.Message {
	return &peerv1.Message{Body: &peerv1.Message_Key{Key: x.opt.DB.SealKey().Public().Bytes()}}
}
