package delivery

import (
	"errors"

	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Carry returns a session for sending over a link that someone carries, such as
// a drive. Nothing else is sent over it. Its messages may be damaged or come
// months late, so no attempt depends on another: none shares a context or a reference.
func (x *Exchange) Carry(l Link) (s *Session, end func()) {
	s = newSession(x, l)
	s.carried = new(Taken)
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
func (x *Exchange) TakeCarried(l Link, wait func()) Taken {
	x.mu.Lock()
	if err := x.ctx.Err(); err != nil {
		x.mu.Unlock()
		return Taken{Err: err}
	}
	x.wg.Add(1)
	x.mu.Unlock()
	defer x.wg.Done()

	s, _ := x.Carry(l)
	s.carried.Err = errUnopened
	s.end(s.read())
	wait()
	for len(s.outbox) > 0 {
		if err := l.Send(s.ctx, <-s.outbox); err != nil {
			return Taken{Err: err}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.carried
}

// noteCarried tells TakeCarried how the attempt has ended.
func (in *incoming) noteCarried(err error) {
	if in.s.carried == nil {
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
	*in.s.carried = taken
}

// KeyMessage tells a peer which key to seal to.
func (x *Exchange) KeyMessage() *peerv1.Message {
	return &peerv1.Message{Body: &peerv1.Message_Key{Key: x.opt.DB.SealKey().Public().Bytes()}}
}
