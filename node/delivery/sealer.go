package delivery

import (
	"context"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// A sealer turns the parts of one attempt into parcels. It is an Opener's counterpart.
type sealer struct {
	key     *identity.Key
	attempt uint64
	context *seal.Sender
	shared  *sharedContext // nil for an attempt with a key exchange of its own
	binding binding

	opening *peerv1.Opening // until the first parcel is made
	header  *peerv1.Header
	parts   []*peerv1.Part // for the next parcel
	trailer *peerv1.Trailer
	filled  int // about how many bytes they make
}

// newSealer begins an attempt. It shares a key exchange, unless it is to stand alone.
func (x *Exchange) newSealer(to *seal.PublicKey, scope Scope, attempt uint64, h *peerv1.Header, alone bool) (s *sealer, err error) {
	opening := &peerv1.Opening{Transfer: scope.Transfer.proto(), KeyCounter: to.Counter()}
	s = &sealer{key: x.key, attempt: attempt, opening: opening, header: h}
	if alone {
		opening.Encapsulation, s.context, err = seal.NewSender(to, scope.From, scope.Transfer.bytes())
		s.binding = scope.bind(opening.Encapsulation)
		return s, err
	}
	var k chainKey
	if k, s.context, err = x.chains.next(to, scope.Transfer); err != nil {
		return nil, err
	}
	opening.Context, opening.Index, opening.Salt = uint64(k.id), k.index, k.salt
	s.shared, s.binding = k.sharedContext, scope.bindShared(sum256(k.encapsulation), k.index, k.salt)
	return s, nil
}

func (s *sealer) addStart(resume bool) {
	s.parts = append(s.parts, &peerv1.Part{Body: &peerv1.Part_Start{Start: &peerv1.Start{Resume: resume}}})
}

// addFrame takes over f.Data.
func (s *sealer) addFrame(f codec.Frame) {
	const overhead = 32 // at most, so that a run of tiny frames fills a parcel too
	if f.Kind == codec.KindLatent {
		s.context.Scramble(f.Data)
	}
	s.parts = append(s.parts, &peerv1.Part{Body: &peerv1.Part_Frame{Frame: &peerv1.Frame{Kind: uint32(f.Kind), Data: f.Data}}})
	s.filled += len(f.Data) + overhead
}

// opened reports whether the first parcel has been made.
func (s *sealer) opened() bool { return s.opening == nil }

// parcel seals what has been added since the last one.
func (s *sealer) parcel() (*peerv1.Message, error) {
	p, parts := &peerv1.Parcel{Attempt: s.attempt, Opening: s.opening}, s.parts
	if !s.opened() {
		parts = append([]*peerv1.Part{{Body: &peerv1.Part_Header{Header: s.signHeader()}}}, parts...)
	}
	if s.trailer != nil {
		parts = append(parts, &peerv1.Part{Body: &peerv1.Part_Trailer{Trailer: sign(s.key, trailerLabel, s.binding, s.trailer)}})
	}
	s.opening, s.parts, s.trailer, s.filled = nil, nil, nil, 0

	var units []proto.Message
	if s.shared != nil {
		units = append(units, &peerv1.Parts{Parts: parts})
	} else {
		for _, part := range parts {
			units = append(units, part)
		}
	}
	for _, unit := range units {
		sealed, err := s.seal(unit)
		if err != nil {
			return nil, err
		}
		p.Parts = append(p.Parts, sealed)
	}
	return &peerv1.Message{Body: &peerv1.Message_Parcel{Parcel: p}}, nil
}

var plainUnits = sync.Pool{New: func() any { return new([]byte) }}

func (s *sealer) seal(unit proto.Message) (_ []byte, err error) {
	plain := plainUnits.Get().(*[]byte)
	defer plainUnits.Put(plain)
	if *plain, err = (proto.MarshalOptions{}).MarshalAppend((*plain)[:0], unit); err != nil {
		return nil, err
	}
	return s.context.Seal(*plain)
}

// signHeader signs only a header that goes with an encapsulation.
func (s *sealer) signHeader() (signed *peerv1.Signed) {
	if s.opening.Encapsulation == nil {
		signed = &peerv1.Signed{Body: marshal(s.header)}
	} else {
		public := s.key.Public()
		s.header.Identity = public[:]
		signed = sign(s.key, headerLabel, s.binding, s.header)
	}
	s.binding = s.binding.with(signed.GetBody())
	return signed
}

// sendParcel sends a sealer's next parcel, and returns its cost. Until the peer
// has confirmed a shared context, the first attempt on each session brings it.
func (s *Session) sendParcel(ctx context.Context, from *sealer) (cost int, err error) {
	if c := from.shared; c != nil && !from.opened() && !c.confirmed.Load() && s.sentContext.Load() != c {
		select {
		case s.sendingContext <- struct{}{}:
			defer func() { <-s.sendingContext }()
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
		if s.sentContext.Load() != c {
			from.opening.Context, from.opening.Encapsulation = 0, c.encapsulation
			defer func() {
				if err == nil {
					s.sentContext.Store(c)
				}
			}()
		}
	}
	more := from.trailer == nil
	m, err := from.parcel()
	if err != nil {
		return 0, err
	}
	m.GetParcel().More = more && !s.AnswersAtOnce()
	return s.link.Cost(m), s.link.Send(ctx, m)
}
