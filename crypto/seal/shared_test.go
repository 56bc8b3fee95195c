package seal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/edged/edged/crypto/identity"
)

type sharedAttempt struct {
	index        uint32
	salt, sealed []byte
}

func nextAttempt(c *Chain) sharedAttempt {
	index := c.Index()
	salt, s := c.Next([]byte("transfer"))
	sealed, _ := s.Seal([]byte("file"))
	return sharedAttempt{uint32(index), salt, sealed}
}

func (a sharedAttempt) open(c *Context, transfer string) error {
	r, err := c.Receiver(a.index, []byte(transfer), a.salt)
	if err == nil {
		_, err = r.Open(a.sealed)
	}
	return err
}

func newShared(t *testing.T) (*PrivateKey, *Chain, *Context) {
	key, err := NewPrivateKey(identity.Generate(), 1, NewSecret())
	if err != nil {
		t.Fatal(err)
	}
	chain, err := NewChain(key.Public(), identity.ID{1})
	if err != nil {
		t.Fatal(err)
	}
	context, err := NewContext(key, identity.ID{1}, chain.Encapsulation())
	if err != nil {
		t.Fatal(err)
	}
	return key, chain, context
}

func TestSharedContextOpensItsOwnAttemptsInAnyOrder(t *testing.T) {
	key, chain, context := newShared(t)
	var attempts []sharedAttempt
	for range ChainLength + 1 {
		attempts = append(attempts, nextAttempt(chain))
	}
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(ChainLength) {
		if err := attempts[i].open(context, "transfer"); err != nil {
			t.Fatalf("attempt %d: %v", i, err)
		}
	}
	otherSender, _ := NewContext(key, identity.ID{2}, chain.Encapsulation())
	a := attempts[20]
	for name, err := range map[string]error{
		"past the chain's end": attempts[ChainLength].open(context, "transfer"),
		"another sender":       a.open(otherSender, "transfer"),
		"another transfer":     a.open(context, "other"),
		"another index":        sharedAttempt{21, a.salt, a.sealed}.open(context, "transfer"),
		"another salt":         sharedAttempt{20, attempts[21].salt, a.sealed}.open(context, "transfer"),
		"a longer salt":        sharedAttempt{20, append(bytes.Clone(a.salt), 't'), a.sealed}.open(context, "ransfer"),
	} {
		if !errors.Is(err, ErrOpen) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestStoredChainGoesOnLaterAndNeverRepeatsAKey(t *testing.T) {
	key, chain, context := newShared(t)
	first := chain.key.Reveal()
	stored := chain.Reveal(5)
	if bytes.Contains(stored, first[:]) {
		t.Error("the stored chain holds a key that may be used before its index")
	}
	var sealed [2][]byte
	for i := range sealed { // two cards with one copy
		restored, err := ParseChain(stored)
		if err != nil || restored.Index() != 5 || !restored.SealsTo(key.Public()) {
			t.Fatal("the chain was not restored:", err)
		}
		a := nextAttempt(restored)
		if err := a.open(context, "transfer"); err != nil {
			t.Error(err)
		}
		sealed[i] = a.sealed
	}
	if bytes.Equal(sealed[0], sealed[1]) {
		t.Error("two copies of a chain used one key and nonce")
	}
}

func TestSharedAttemptKeepsItsPartsInOrder(t *testing.T) {
	_, chain, context := newShared(t)
	salt, s := chain.Next(nil)
	first, _ := s.Seal([]byte("x"))
	second, _ := s.Seal([]byte("x"))
	r, _ := context.Receiver(0, nil, salt)
	for i, step := range []struct {
		sealed []byte
		opens  bool
	}{{second, false}, {first, true}, {first, false}, {second, true}} {
		if _, err := r.Open(step.sealed); (err == nil) != step.opens {
			t.Errorf("step %d: %v", i, err)
		}
	}
}
