package delivery

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/hpke"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/chacha20poly1305"
	"gonum.org/v1/gonum/mathext/prng"
	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// vectors are those that docs/protocol.md offers to other implementations, by name.
type vectors struct {
	t      *testing.T
	values map[string][]byte
}

func readVectors(t *testing.T) vectors {
	doc, err := os.ReadFile("testdata/vectors.txt")
	v := vectors{t, map[string][]byte{}}
	v.must(err)
	for _, m := range regexp.MustCompile(`(?m)^(\w+) += ([0-9a-f]+(?:\n +[0-9a-f]+)*)$`).FindAllStringSubmatch(string(doc), -1) {
		v.values[m[1]], err = hex.DecodeString(strings.Join(strings.Fields(m[2]), ""))
		v.must(err)
	}
	return v
}

func (v vectors) must(err error) {
	v.t.Helper()
	if err != nil {
		v.t.Fatal(err)
	}
}

func (v vectors) get(name string) []byte {
	v.t.Helper()
	if v.values[name] == nil {
		v.t.Fatalf("there is no vector %s", name)
	}
	return bytes.Clone(v.values[name])
}

func (v vectors) is(name string, got []byte) {
	v.t.Helper()
	if !bytes.Equal(got, v.get(name)) {
		v.t.Errorf("%s: got %x", name, got)
	}
}

func (v vectors) parse(b []byte, into proto.Message) {
	v.t.Helper()
	v.must(proto.Unmarshal(b, into))
}

func TestVectorsMatchThisPackage(t *testing.T) {
	v := readVectors(t)
	from := identity.FromSeed([32]byte(v.get("sender_seed"))).ID()
	me := identity.FromSeed([32]byte(v.get("receiver_seed")))
	key, err := seal.NewPrivateKey(me, 1, seal.SecretFrom([32]byte(v.get("hpke_seed"))))
	v.must(err)
	keySum := sha256.Sum256(key.Public().Bytes())
	v.is("signed_key_sha256", keySum[:])
	opening := &peerv1.Opening{Transfer: TransferID{0x0102030405060708, 9}.proto(), Encapsulation: v.get("encapsulation")}

	o, err := openSingle(key, from, opening, v.get("sealed_header"))
	v.must(err)
	frame, err := o.Next(v.get("sealed_frame"))
	v.must(err)
	v.is("frame_data", frame[0].GetFrame().GetData())
	last, err := o.Next(v.get("sealed_trailer"))
	v.must(err)
	trailer, err := o.Trailer(last[0].GetTrailer())
	v.must(err)

	r := &peerv1.Receipt{Subject: subject(o.Header.GetName(), o.Header.GetSize(), trailer), Proof: v.get("proof")}
	SetSamples(r, []uint16{1, 2, 300})
	receipt := SignReceipt(me, o.Scope, r)
	v.is("receipt", receipt.GetBody())
	v.is("receipt_signature", receipt.GetSignature())
	answer, err := OpenAnswer(o.ReplyKey, &peerv1.Reply{Attempt: 7, Sealed: v.get("sealed_answer")})
	v.must(err)
	if !proto.Equal(answer.GetReceipt(), receipt) {
		t.Error("the answer holds another receipt")
	}

	if _, err := openSingle(key, me.ID(), opening, v.get("sealed_header")); err == nil {
		t.Error("the header opens as another sender's")
	}
	if _, err := OpenAnswer(o.ReplyKey, &peerv1.Reply{Attempt: 8, Sealed: v.get("sealed_answer")}); err == nil {
		t.Error("the answer opens as another attempt's")
	}
}

// Anyone can seal to a public key, so a relay could write a header in a peer's name.
func TestHeaderNeedsTheSendersSignature(t *testing.T) {
	v := vectors{t: t}
	me, peer, forger := identity.Generate(), identity.Generate(), identity.Generate()
	key, err := seal.NewPrivateKey(me, 1, seal.NewSecret())
	v.must(err)
	scope := Scope{From: peer.ID(), To: me.ID()}
	for _, c := range []struct {
		named, signer *identity.Key
		opens         bool
	}{{peer, peer, true}, {peer, forger, false}, {forger, forger, false}} {
		encapsulation, context, err := seal.NewSender(key.Public(), peer.ID(), scope.Transfer.bytes())
		v.must(err)
		public := c.named.Public()
		header := sign(c.signer, headerLabel, scope.bind(encapsulation), &peerv1.Header{Identity: public[:], ReplyKey: make([]byte, 32)})
		sealed, err := context.Seal(marshal(&peerv1.Part{Body: &peerv1.Part_Header{Header: header}}))
		v.must(err)
		if _, err := openSingle(key, peer.ID(), &peerv1.Opening{Encapsulation: encapsulation}, sealed); (err == nil) != c.opens {
			t.Errorf("want it to open: %v; got %v", c.opens, err)
		}
	}
}

// This follows the page's prose, with none of edged's own cryptographic code.
func TestVectorsMatchThePage(t *testing.T) {
	v := readVectors(t)
	hash := func(parts ...[]byte) []byte { sum := sha256.Sum256(slices.Concat(parts...)); return sum[:] }
	sign := func(key ed25519.PrivateKey, label string, parts ...[]byte) []byte {
		return ed25519.Sign(key, slices.Concat([]byte("edged "+label+"\x00"), slices.Concat(parts...)))
	}
	sender, receiver := ed25519.NewKeyFromSeed(v.get("sender_seed")), ed25519.NewKeyFromSeed(v.get("receiver_seed"))
	v.is("sender_id", hash([]byte("edged id v1\x00"), sender[32:])[:20])
	v.is("receiver_id", hash([]byte("edged id v1\x00"), receiver[32:])[:20])
	scope := slices.Concat(v.get("sender_id"), v.get("receiver_id"), v.get("transfer"))

	key, err := hpke.MLKEM768X25519().NewPrivateKey(v.get("hpke_seed"))
	v.must(err)
	unsigned := slices.Concat([]byte{1}, receiver[32:], []byte{0, 0, 0, 0, 0, 0, 0, 1}, key.PublicKey().Bytes())
	v.is("signed_key_sha256", hash(unsigned, sign(receiver, "seal key v1", unsigned)))

	context, err := hpke.NewRecipient(v.get("encapsulation"), key, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), slices.Concat([]byte("edged transfer v1\x00"), scope))
	v.must(err)
	var parts [3]peerv1.Part
	for i, name := range []string{"sealed_header", "sealed_frame", "sealed_trailer"} {
		plain, err := context.Open(nil, v.get(name))
		v.must(err)
		v.parse(plain, &parts[i])
	}
	v.is("header", parts[0].GetHeader().GetBody())
	v.is("trailer", parts[2].GetTrailer().GetBody())
	bound := slices.Concat(scope, hash(v.get("encapsulation")))
	if !bytes.Equal(parts[0].GetHeader().GetSignature(), sign(sender, "header v1", bound, v.get("header"))) ||
		!bytes.Equal(parts[2].GetTrailer().GetSignature(), sign(sender, "trailer v1", bound, hash(v.get("header")), v.get("trailer"))) {
		t.Error("the sender's signatures differ")
	}

	seed, err := context.Export("edged twister v1", 32)
	v.must(err)
	v.is("twister_seed", seed)
	var words []uint32
	for w := range slices.Chunk(seed, 4) {
		words = append(words, uint32(w[0])<<24|uint32(w[1])<<16|uint32(w[2])<<8|uint32(w[3]))
	}
	twister, data := prng.NewMT19937(), v.get("frame_data")
	twister.SeedFromKeys(words)
	mask := make([]byte, len(data))
	for i := range data {
		r := twister.Uint32()
		j := uint64(r) * uint64(i+1) >> 32
		data[i], data[j], mask[i] = data[j], data[i], byte(r)
	}
	for i := range data {
		data[i] ^= mask[i]
	}
	v.is("frame_scrambled", data)
	v.is("frame_scrambled", parts[1].GetFrame().GetData())

	header, trailer, receipt, answer := new(peerv1.Header), new(peerv1.Trailer), new(peerv1.Receipt), new(peerv1.Answer)
	v.parse(v.get("header"), header)
	v.parse(v.get("trailer"), trailer)
	v.parse(v.get("receipt"), receipt)
	v.is("challenge", trailer.GetChallenge())
	v.is("subject", hash(hash(v.get("content")), v.get("challenge"), []byte{0, 0, 0, 0, 0, 0, 0, 5}, []byte("a/b.txt")))
	v.is("subject", receipt.GetSubject())
	proof := hmac.New(sha256.New, v.get("challenge"))
	proof.Write(v.get("content"))
	v.is("proof", proof.Sum(nil))
	v.is("receipt_signature", sign(receiver, "receipt v1", scope, v.get("receipt")))

	aead, err := chacha20poly1305.NewX(header.GetReplyKey())
	v.must(err)
	plain, err := aead.Open(nil, v.get("sealed_answer")[:24], v.get("sealed_answer")[24:], []byte("reply v1 0000000000000007"))
	v.must(err)
	v.parse(plain, answer)
	v.is("receipt", answer.GetReceipt().GetBody())
}
