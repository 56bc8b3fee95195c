package delivery

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hpke"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

const vectorIndex = 17

func TestSharedVectorsMatchThisPackage(t *testing.T) {
	v := readVectors(t)
	from, me := identity.FromSeed([32]byte(v.get("sender_seed"))), identity.FromSeed([32]byte(v.get("receiver_seed")))
	key, err := seal.NewPrivateKey(me, 1, seal.SecretFrom([32]byte(v.get("hpke_seed"))))
	v.must(err)
	v.is("context_id", binary.BigEndian.AppendUint64(nil, uint64(seal.IDOf(v.get("encapsulation")))))
	c, err := newOpenContext(key, from.ID(), storedContext{Sender: from.Public()}, v.get("encapsulation"))
	v.must(err)
	opening := &peerv1.Opening{Transfer: TransferID{0x0102030405060708, 9}.proto(), Index: vectorIndex, Salt: v.get("salt")}
	o, parts, err := openShared(c, Scope{From: from.ID(), To: me.ID()}, opening, v.get("sealed_parts"))
	v.must(err)
	v.is("frame_data", parts[0].GetFrame().GetData())
	_, err = o.Trailer(parts[1].GetTrailer())
	v.must(err)

	r := new(peerv1.Receipt)
	v.parse(v.get("receipt"), r)
	if short := abridge(SignReceipt(me, o.Scope, r), r); len(short.GetBody()) > 0 || !bytes.Equal(short.GetSignature(), v.get("receipt_signature")) {
		t.Errorf("the abridged receipt is %v", short)
	}
}

// This follows the page's prose, with none of edged's own cryptographic code.
func TestSharedVectorsMatchThePage(t *testing.T) {
	v := readVectors(t)
	hash := func(parts ...[]byte) []byte { sum := sha256.Sum256(slices.Concat(parts...)); return sum[:] }
	ids := slices.Concat(v.get("sender_id"), v.get("receiver_id"))
	v.is("context_id", hash(v.get("encapsulation"))[:8])

	private, err := hpke.MLKEM768X25519().NewPrivateKey(v.get("hpke_seed"))
	v.must(err)
	context, err := hpke.NewRecipient(v.get("encapsulation"), private, hpke.HKDFSHA256(), hpke.ExportOnly(), slices.Concat([]byte("edged context v2\x00"), ids))
	v.must(err)
	key, err := context.Export("edged chain v2", 32)
	v.must(err)
	v.is("chain_0", key)
	for range vectorIndex {
		key, err = hkdf.Expand(sha256.New, key, "edged next v2", 32)
		v.must(err)
	}
	v.is("chain_17", key)
	keys, err := hkdf.Expand(sha256.New, key, string(slices.Concat([]byte("edged attempt v2\x00"), v.get("salt"), v.get("transfer"))), 64)
	v.must(err)
	v.is("attempt_key", keys[:32])
	v.is("attempt_twister", keys[32:])

	aead, err := chacha20poly1305.New(keys[:32])
	v.must(err)
	bound := slices.Concat(ids, v.get("transfer"), hash(hash(v.get("encapsulation")), []byte{0, 0, 0, vectorIndex}, v.get("salt")))
	header := v.get("header")[34:] // without the identity
	signature := ed25519.Sign(ed25519.NewKeyFromSeed(v.get("sender_seed")), slices.Concat([]byte("edged trailer v1\x00"), bound, hash(header), v.get("trailer")))
	plain, err := aead.Open(nil, make([]byte, 12), v.get("sealed_parts"), nil)
	v.must(err)
	unit := new(peerv1.Parts)
	v.parse(plain, unit)
	first, last := unit.GetParts()[0].GetHeader(), unit.GetParts()[2].GetTrailer()
	if !bytes.Equal(first.GetBody(), header) || first.GetSignature() != nil || !bytes.Equal(last.GetSignature(), signature) {
		t.Error("the header or the trailer's signature differs")
	}
}

// Anyone can make a context for a public key, so a relay could offer one in a peer's name.
func TestContextIsKeptOnlyWithTheSendersSignature(t *testing.T) {
	v := vectors{t: t}
	d, err := db.Open(t.TempDir(), db.Options{})
	v.must(err)
	defer d.Close()
	peer, forger := identity.Generate(), identity.Generate()
	scope := Scope{From: peer.ID(), To: d.Identity().ID()}
	for _, signer := range []*identity.Key{peer, forger} {
		chain, err := seal.NewChain(d.SealKey().Public(), peer.ID())
		v.must(err)
		for _, brings := range []bool{true, false} {
			s := &sealer{key: signer, shared: new(sharedContext), header: &peerv1.Header{ReplyKey: make([]byte, 32)}}
			s.opening = &peerv1.Opening{KeyCounter: 1, Index: uint32(chain.Index()), Context: uint64(seal.IDOf(chain.Encapsulation()))}
			if brings {
				s.opening.Encapsulation = chain.Encapsulation()
			}
			s.opening.Salt, s.context = chain.Next(scope.Transfer.bytes())
			s.binding = scope.bindShared(sum256(chain.Encapsulation()), s.opening.Index, s.opening.Salt)
			m, err := s.parcel()
			v.must(err)
			p := m.GetParcel()
			if _, _, err := NewContexts(d).Open(peer.ID(), p.GetOpening(), p.GetParts()[0]); (err == nil) != (signer == peer) {
				t.Errorf("by the peer: %v, with the encapsulation: %v: got %v", signer == peer, brings, err)
			}
		}
	}
}
