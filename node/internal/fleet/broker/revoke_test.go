package broker_test

import (
	"encoding/binary"
	"errors"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet/broker"
)

func TestTheLatestOfManyRevocationsOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	_, stolen := s.member()
	_, honest := s.member()
	r := broker.Account{Version: 1, Revoked: make([]identity.PublicKey, 2*broker.MaxRevocations)}
	for i := range r.Revoked {
		binary.BigEndian.PutUint32(r.Revoked[i][:], uint32(i))
	}
	r.Revoked[0] = identity.FromSeed(stolen.Seed).Public()
	system, err := s.authority.System(t.Context(), s.dialer)
	must(t, err)
	must(t, system.Update(t.Context(), r))

	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) // a JWT counts whole seconds

	// Files that are written later, from an earlier roster, are what a clock that is behind amounts to.
	files, err := s.authority.ServerFiles(s.dialer.Servers, broker.Account{})
	must(t, err)
	s.servers[0].Kill()
	s.servers[0].Write(files)
	s.servers[0].Start()
	s.connect(honest)
	if _, err := s.dialer.Connect(t.Context(), stolen); !errors.Is(err, broker.ErrRefused) {
		t.Errorf("the revoked login got %v", err)
	}
}
