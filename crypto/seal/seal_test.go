package seal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"gonum.org/v1/gonum/mathext/prng"

	"github.com/edged/edged/crypto/identity"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func flipped(b []byte, i int) []byte {
	b = bytes.Clone(b)
	b[i] ^= 1
	return b
}

func TestPublicKeyMustBeItsOwners(t *testing.T) {
	owner := identity.Generate()
	signed := must(NewPrivateKey(owner, 7, NewSecret())).Public().Bytes()
	if key, err := ParsePublicKey(signed, owner.ID()); err != nil || key.Counter() != 7 || key.Owner() != owner.Public() {
		t.Fatal(key, err)
	}
	if _, err := ParsePublicKey(signed, identity.Generate().ID()); err == nil {
		t.Error("passed as another node's key")
	}
	for i := 0; i < len(signed); i += 5 {
		for _, bad := range [][]byte{flipped(signed, i), signed[:i]} {
			if _, err := ParsePublicKey(bad, owner.ID()); err == nil {
				t.Errorf("passed though changed or cut at byte %d", i)
			}
		}
	}
}

func TestFramesOpenOnlyInOrderAndInTheirContext(t *testing.T) {
	from, owner := identity.Generate().ID(), identity.Generate()
	key := must(NewPrivateKey(owner, 1, NewSecret()))
	enc, sender, err := NewSender(key.Public(), from, []byte("t1"))
	if err != nil {
		t.Fatal(err)
	}
	var frames [][]byte
	for _, size := range []int{1000, 0, 1, 1000} {
		latents := noise(size)
		sender.Scramble(latents)
		frames = append(frames, must(sender.Seal(latents)))
	}

	receiver := must(NewReceiver(key, from, []byte("t1"), enc))
	for i, frame := range frames {
		for _, bad := range [][]byte{flipped(frame, 0), frame[1:], frames[(i+1)%len(frames)], frames[(i+3)%len(frames)]} {
			if _, err := receiver.Open(bad); !errors.Is(err, ErrOpen) {
				t.Errorf("a wrong frame at %d: %v", i, err)
			}
		}
		latents := must(receiver.Open(frame))
		if receiver.Unscramble(latents); !bytes.Equal(latents, noise(len(frame)-Overhead)) {
			t.Errorf("frame %d differs", i)
		}
	}
	for name, other := range map[string]*Receiver{
		"key":      must(NewReceiver(must(NewPrivateKey(owner, 1, NewSecret())), from, []byte("t1"), enc)),
		"receiver": must(NewReceiver(must(NewPrivateKey(identity.Generate(), 1, key.Seed())), from, []byte("t1"), enc)),
		"sender":   must(NewReceiver(key, owner.ID(), []byte("t1"), enc)),
		"transfer": must(NewReceiver(key, from, []byte("t2"), enc)),
	} {
		if _, err := other.Open(frames[0]); !errors.Is(err, ErrOpen) {
			t.Errorf("another %s: %v", name, err)
		}
	}
}

func TestTwisterIsTheReferenceMT19937(t *testing.T) {
	twister := &Twister{stream: prng.NewMT19937()}
	twister.stream.SeedFromKeys([]uint32{0x123, 0x234, 0x345, 0x456})
	if got := fmt.Sprint(twister.draw(3)); got != "[1067595299 955945823 477289528]" {
		t.Errorf("the first outputs are %s", got)
	}
}

// The vector was computed with Python's random module, which is MT19937 too.
func TestGoldenScramble(t *testing.T) {
	p := []byte("latent frame")
	NewTwister(SecretFrom([SecretSize]byte([]byte("0123456789abcdef0123456789abcdef")))).Scramble(p)
	if got, want := fmt.Sprintf("%x", p), "5a3b8380a319fe97b588d5a8"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWrap(t *testing.T) {
	key := NewSecret()
	wrapped := key.Wrap("a", []byte("message"))
	if got := must(key.Unwrap("a", wrapped)); string(got) != "message" {
		t.Errorf("got %q", got)
	}
	if bytes.Equal(wrapped, key.Wrap("a", []byte("message"))) {
		t.Error("the nonce recurs")
	}
	if _, err := key.Unwrap("b", wrapped); !errors.Is(err, ErrOpen) {
		t.Errorf("another label: %v", err)
	}
	for i := range wrapped {
		for _, bad := range [][]byte{flipped(wrapped, i), wrapped[:i]} {
			if _, err := key.Unwrap("a", bad); !errors.Is(err, ErrOpen) {
				t.Errorf("changed or cut at byte %d: %v", i, err)
			}
		}
	}
}

func TestSecretDoesNotPrint(t *testing.T) {
	key := SecretFrom([SecretSize]byte{0xab, 0xab, 0xab, 0xab})
	for _, verb := range []string{"%v", "%+v", "%#v", "%x", "%d", "%s"} {
		s := fmt.Sprintf(verb+verb, key, struct{ s Secret }{key})
		if strings.Contains(s, "171 171") || strings.Contains(s, "abababab") || strings.Contains(s, "\xab\xab") {
			t.Errorf("%s prints the secret: %s", verb, s)
		}
	}
}

func TestChunksReadBackAtAnyOffset(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, size := range []int{0, 1, chunkSize - 1, chunkSize, chunkSize + 1, 3 * chunkSize} {
		key, plain := NewSecret(), noise(size)
		var sealed bytes.Buffer
		if n := must(Encrypt(&sealed, iotest.HalfReader(bytes.NewReader(plain)), key)); n != int64(size) {
			t.Fatalf("read %d bytes of %d", n, size)
		}
		d := NewDecrypter(bytes.NewReader(sealed.Bytes()), int64(size), key)
		for range 30 {
			off, p := random.IntN(size+1), make([]byte, 1+random.IntN(2*chunkSize))
			n, err := d.ReadAt(p, int64(off))
			if !bytes.Equal(p[:n], plain[off:min(size, off+len(p))]) || errors.Is(err, io.EOF) != (n < len(p)) {
				t.Fatalf("%d bytes at %d of %d: got %d, %v", len(p), off, size, n, err)
			}
		}
	}
}

func TestChunksShowDamage(t *testing.T) {
	const size = 2*chunkSize + 10
	key := NewSecret()
	var buf bytes.Buffer
	must(Encrypt(&buf, bytes.NewReader(noise(size)), key))
	sealed := buf.Bytes()
	for name, bad := range map[string][]byte{
		"flipped": flipped(sealed, sealedChunkSize+5),
		"cut":     sealed[:2*sealedChunkSize],
		"swapped": bytes.Join([][]byte{sealed[sealedChunkSize : 2*sealedChunkSize], sealed[:sealedChunkSize], sealed[2*sealedChunkSize:]}, nil),
	} {
		if _, err := NewDecrypter(bytes.NewReader(bad), size, key).ReadAt(make([]byte, size), 0); !errors.Is(err, ErrOpen) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEncryptDoesNotTakeAFailureForTheEnd(t *testing.T) {
	src := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := Encrypt(io.Discard, src, NewSecret()); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
