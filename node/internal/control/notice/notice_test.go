package notice

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/route/direct"
)

// What nodes do with notices is tested on networks of them, in package sim.

func sign(t *testing.T, key *identity.Key, accusations ...Accusation) Notice {
	t.Helper()
	m, err := Topic.Sign(key, identity.ID{}, 7, content(accusations))
	if err != nil {
		t.Fatal(err)
	}
	return Notice{m.From, 7, accusations, m.Signed}
}

func TestOnlyItsSignerCanMakeANotice(t *testing.T) {
	key, accused := identity.Generate(), identity.Generate().ID()
	n := sign(t, key, Accusation{accused, "noise"})
	if got, err := Parse(n.Signed, key.ID()); err != nil || !reflect.DeepEqual(got, n) {
		t.Fatalf("Parse = %v, %v; want %v", got, err, n)
	}
	if _, err := Parse(n.Signed, accused); err == nil {
		t.Error("it passed for another node's")
	}
	for i := range n.Signed {
		changed := slices.Clone(n.Signed)
		changed[i] ^= 1
		for _, data := range [][]byte{changed, n.Signed[:i]} {
			if _, err := Parse(data, key.ID()); err == nil {
				t.Errorf("it passed though changed or cut at byte %d", i)
			}
		}
	}
}

func TestTheLargestNoticeFitsAMessage(t *testing.T) {
	key := identity.Generate()
	longest := Accusation{identity.Generate().ID(), strings.Repeat("x", maxReason)}
	most := slices.Repeat([]Accusation{longest}, maxAccusations)
	n := sign(t, key, most...)
	if _, err := Parse(n.Signed, key.ID()); err != nil || len(n.Signed) > direct.MaxMessage/2 {
		t.Errorf("it has %d bytes: %v", len(n.Signed), err)
	}
	for _, over := range [][]Accusation{append(most, longest), {{longest.Accused, longest.Reason + "x"}}} {
		if _, err := Parse(sign(t, key, over...).Signed, key.ID()); err == nil {
			t.Error("a larger one passed")
		}
	}
}
