package unattended_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/trust"
	"github.com/edged/edged/node/config"
	node "github.com/edged/edged/node/daemon"
)

func TestPeerShowSaysWhoAccused(t *testing.T) {
	t.Parallel()
	hub, cheater := newDaemon(t, "hub"), identity.Generate().ID()
	hub.start()
	hubID, err := identity.ParseID(hub.id)
	check(t, err)
	witness, err := node.New(node.Options{Dir: t.TempDir(), Config: config.Default()})
	check(t, err)
	defer witness.Close()
	hub.ctl("peer", "add", "mallory", cheater.String())
	hub.ctl("peer", "add", "camera", witness.ID().String(), "--witness")
	check(t, witness.Peers().Add(node.Peer{Name: "mallory", ID: cheater, Points: trust.EvictAt, Evicted: true, Reason: "noise\x1b[2J"}))
	check(t, witness.Peers().Add(node.Peer{Name: "hub", ID: hubID, Address: hub.link.address()}))
	eventually(t, "the hub has evicted the cheater", func() bool { return hub.peer("mallory")["state"] == "evicted" })

	hub.restart()
	out, err := exec.Command(filepath.Join(bin, "edgectl"), "--dir", hub.dir, "peer", "show", "mallory").Output()
	check(t, err)
	if !regexp.MustCompile(`(?s)evicted.*notices from 1 of 1 witnesses: camera.*camera +\w+ +noise\\x1b\[2J`).Match(out) {
		t.Errorf("peer show printed:\n%s", out)
	}
}
