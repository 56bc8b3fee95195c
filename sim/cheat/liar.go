package cheat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
)

// A Liar is a receiver that rewrites its receipts. Whenever it signs a false
// one it also takes the file out of its inbox, so that it really lacks it.
type Liar struct {
	lie Lie

	mu         sync.Mutex
	rand       *rand.Rand
	challenges map[delivery.Scope][]byte
	signed     map[delivery.Scope]*peerv1.Signed // so that a repeat gets the same answer
	senders    map[identity.ID]*dealings
}

// dealings are a Liar's with one sender.
type dealings struct {
	first            *peerv1.Receipt // as the node made it
	receipts, forged int
}

// NewLiar returns a Liar whose choices follow from seed.
func NewLiar(lie Lie, seed uint64) *Liar {
	return &Liar{
		lie: lie, rand: rand.New(rand.NewPCG(seed, 0)),
		challenges: map[delivery.Scope][]byte{}, signed: map[delivery.Scope]*peerv1.Signed{}, senders: map[identity.ID]*dealings{},
	}
}

// FalseReceipts counts those that the Liar has signed for a sender.
func (l *Liar) FalseReceipts(sender identity.ID) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d := l.senders[sender]; d != nil {
		return d.forged
	}
	return 0
}

// Wrap implements Wrapper.
func (l *Liar) Wrap(n *daemon.Node, link delivery.Link) delivery.Link {
	return &lyingLink{link, l, NewReader(n, link)}
}

type lyingLink struct {
	delivery.Link
	liar   *Liar
	reader *Reader
}

func (k *lyingLink) Receive() (*peerv1.Message, error) {
	m, err := k.Link.Receive()
	if c, ok := k.reader.Open(m.GetParcel()); ok && c.Trailer != nil {
		k.liar.mu.Lock()
		defer k.liar.mu.Unlock()
		k.liar.challenges[c.Scope] = c.Trailer.GetChallenge()
	}
	return m, err
}

func (k *lyingLink) Send(ctx context.Context, m *peerv1.Message) error {
	if o, truth := k.reader.receipt(m); truth != nil {
		signed, err := k.liar.sign(k.reader.node, o, truth)
		if err != nil {
			return err
		}
		m = delivery.SealAnswer(o.ReplyKey, o.Scope.Transfer, m.GetReply().GetAttempt(), &peerv1.Answer{Body: &peerv1.Answer_Receipt{Receipt: signed}})
	}
	return k.Link.Send(ctx, m)
}

// sign returns the receipt to give in place of the true one.
func (l *Liar) sign(n *daemon.Node, o *delivery.Opener, signed *peerv1.Signed) (*peerv1.Signed, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before := l.signed[o.Scope]; before != nil {
		return before, nil
	}
	truth, err := wholeReceipt(n.Inbox(), o.Scope, signed)
	if err != nil {
		return nil, err
	}
	arrival, file, err := arrived(n.Inbox(), o)
	if err != nil {
		return nil, err
	}
	d := l.senders[o.Scope.From]
	if d == nil {
		d = &dealings{first: truth}
		l.senders[o.Scope.From] = d
	}
	f := &forgery{
		rand: l.rand, dealings: *d, file: file, fidelity: arrival.Fidelity, challenge: l.challenges[o.Scope],
		proof: truth.GetProof(), samples: delivery.Samples(truth),
	}
	l.lie(f)
	if !bytes.Equal(f.proof, truth.GetProof()) {
		if _, err := n.Inbox().Remove(arrival.Path); err != nil {
			return nil, err
		}
		d.forged++
	}
	d.receipts++
	r := proto.CloneOf(truth)
	r.Proof = f.proof
	delivery.SetSamples(r, f.samples)
	l.signed[o.Scope] = delivery.SignReceipt(n.DB().Identity(), o.Scope, r)
	return l.signed[o.Scope], nil
}

// wholeReceipt reads a receipt that may be abridged, in which case the inbox has all of it.
func wholeReceipt(in *inbox.Inbox, s delivery.Scope, signed *peerv1.Signed) (*peerv1.Receipt, error) {
	r := new(peerv1.Receipt)
	if err := proto.Unmarshal(signed.GetBody(), r); err != nil || r.GetSubject() != nil {
		return r, err
	}
	stored, err := in.Receipt(inbox.Transfer{Peer: s.From, Epoch: s.Transfer.Epoch, Counter: s.Transfer.Counter})
	if stored == nil {
		return nil, errors.Join(errors.New("the inbox has no receipt"), err)
	}
	whole := new(peerv1.Signed)
	return r, errors.Join(proto.Unmarshal(stored.Body, whole), proto.Unmarshal(whole.GetBody(), r))
}

// arrived returns the file that an attempt has just delivered.
func arrived(in *inbox.Inbox, o *delivery.Opener) (inbox.Arrival, []byte, error) {
	latest, err := in.Latest(4 * delivery.MaxInFlight)
	if err != nil {
		return inbox.Arrival{}, nil, err
	}
	i := slices.IndexFunc(latest, func(a inbox.Arrival) bool { return a.Peer == o.Scope.From && a.Name == string(o.Header.GetName()) })
	if i < 0 {
		return inbox.Arrival{}, nil, fmt.Errorf("%q is not in the inbox", o.Header.GetName())
	}
	file, err := os.ReadFile(filepath.Join(in.Dir(), filepath.FromSlash(latest[i].Path)))
	return latest[i], file, err
}
