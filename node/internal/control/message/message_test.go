package message

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// How messages travel is tested on networks of nodes, in packages sim and fleet.

func TestAMessageIsBoundToItsSignerListenerAndTopic(t *testing.T) {
	const topic Topic = "health"
	key, to, other := identity.Generate(), identity.Generate().ID(), identity.Generate().ID()
	content := &peerv1.Health{Version: "1", QueuedFiles: 3}
	m, err := topic.Sign(key, to, 7, content)
	if err != nil {
		t.Fatal(err)
	}
	again, err := topic.Sign(key, to, 8, m.content())
	if err != nil {
		t.Fatal(err)
	}
	for serial, signed := range map[uint64][]byte{7: m.Signed, 8: again.Signed} {
		got, err := topic.Parse(signed, key.ID(), to)
		read := new(peerv1.Health)
		if err != nil || got.Serial != serial || got.Decode(read) != nil || !proto.Equal(read, content) {
			t.Errorf("serial %d reads as %d, %v (%v)", serial, got.Serial, read, err)
		}
	}
	passes := func(topic Topic, data []byte, from, to identity.ID) bool {
		_, err := topic.Parse(data, from, to)
		return err == nil
	}
	if passes("settings", m.Signed, key.ID(), to) || passes(topic, m.Signed, other, to) ||
		passes(topic, m.Signed, key.ID(), other) || passes(topic, m.Signed, key.ID(), identity.ID{}) {
		t.Error("it passed under another topic, signer or listener")
	}
	for i := range m.Signed {
		changed := slices.Clone(m.Signed)
		changed[i] ^= 1
		if passes(topic, changed, key.ID(), to) || passes(topic, m.Signed[:i], key.ID(), to) {
			t.Errorf("it passed though changed or cut at byte %d", i)
		}
	}
}

func TestANoticeHasTheBytesOfTheFirstRelease(t *testing.T) {
	key := identity.Generate()
	public := key.Public()
	body := slices.Concat([]byte{0x0a, 32}, public[:], []byte{0x10, 7, 0x1a, 3, 0x12, 1, 'x'})
	want := slices.Concat([]byte{0x0a, byte(len(body))}, body, []byte{0x12, 64}, key.Sign("notice v1", body))
	m, err := Topic("notice").Sign(key, identity.ID{}, 7, &peerv1.Notice{Accusations: []*peerv1.Accusation{{Reason: "x"}}})
	if err != nil || !bytes.Equal(m.Signed, want) {
		t.Errorf("got %x (%v), want %x", m.Signed, err, want)
	}
}
