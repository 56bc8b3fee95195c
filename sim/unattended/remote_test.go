package unattended_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// fails requires that a command fails, and says why.
func (d *daemon) fails(why string, command ...string) {
	d.t.Helper()
	if _, err := d.try(command...); err == nil || !strings.Contains(err.Error(), why) {
		d.t.Errorf("%v: got %v, want an error with %q", command, err, why)
	}
}

// on runs a command on another node, and waits as long as that takes.
func (d *daemon) on(target string, command ...string) string {
	d.t.Helper()
	return fmt.Sprint(d.ctl(append([]string{"--on", target, "--wait", patience().String()}, command...)...))
}

func TestACameraJoinsByItselfAndIsMendedFromTheDesk(t *testing.T) {
	t.Parallel()
	settings := append(slices.Clone(brisk), "remote_admin = true", `join_token_file = "join.token"`, `allowance = "50 MB"`, `http = "127.0.0.1:0"`)
	owner, cam, desk := newDaemon(t, "owner", brisk...), newDaemon(t, "cam", settings...), newDaemon(t, "desk", brisk...)
	owner.start()
	cam.start()
	desk.start()
	startFleet(t, owner)
	enrol(t, owner, desk)
	write(t, cam.path("join.token"), []byte(owner.ctl("fleet", "invite", "new", "--uses", "5")[0]["token"].(string)))
	owner.prints("uses:5 uses_left:4", "fleet", "list")
	owner.ctl("fleet", "set", "new-"+cam.id[:8], "--name", "cam")
	cam.prints("desk", "peer", "list")

	desk.kill()
	file := filepath.Join(t.TempDir(), "gone.txt")
	write(t, file, []byte("never to arrive"))
	cam.ctl("send", "--no-wait", "--to", "desk", file)
	cam.kill()
	check(t, os.RemoveAll(cam.path("spool")))
	cam.start()
	owner.prints("files for desk are lost", "fleet", "health")
	cam.kill()

	// It is asleep. The same command twice is one.
	owner.fails("edgectl answers 1", "--on", "cam", "queue", "--wait", "0s")
	owner.fails("edgectl answers 1", "--on", "cam", "queue", "--wait", "0s")
	cam.start()
	if queue := fmt.Sprint(owner.ctl("answers", "1", "--wait", patience().String())); !strings.Contains(queue, "name:gone.txt") {
		t.Errorf("the queue is %s", queue)
	}
	for command, want := range map[string]string{
		"log": "a queued file is lost", "status": "page: ", "peer list": "name:desk", "watch list": "[]", "queue history": "[]",
		"allowance --used 7MB": "used_bytes:7", "repair dismiss": "map[]", "queue set --all --priority low": "ids:",
	} {
		if got := owner.on("cam", strings.Fields(command)...); !strings.Contains(got, want) {
			t.Errorf("%s prints %s, want %q in it", command, got, want)
		}
	}
	owner.on("cam", "queue", "cancel", "--lost")
	cam.prints("problems:[]", "status")
	owner.fails("cam: no such transfer", "--on", "cam", "--wait", patience().String(), "queue", "retry", "0123")
	owner.fails("cannot run --on", "--on", "cam", "key", "rotate")
	owner.fails("a gateway runs only", "--on", "cam", "fleet", "revoke", "desk")
	owner.fails(`\"\" is not`, "--on", "", "queue", "cancel", "--all")

	desk.start()
	owner.prints("name:desk", "fleet", "health")
	owner.fails("failed on 1 of 2 gateways", "--on", "@default", "--wait", patience().String(), "status")
	desk.fails("only the fleet's owner", "--on", "owner", "fleet", "list")
	owner.ctl("fleet", "set", "desk", "--admin")
	desk.prints("admin:true", "fleet", "list")
	write(t, file, []byte(`bandwidth_limit = "9 MB/s"`))
	desk.on("owner", "fleet", "configure", "cam", file)
	owner.prints("name:cam refusal: state:applied", "fleet", "configure", "cam")
	write(t, file, []byte("[[watch]]\npath = '/srv/camera'\nto = 'cam'"))
	_, _ = owner.try("fleet", "configure", "desk", file, "--wait", "0s") // which the desk may have refused by then
	if renamed := desk.on("owner", "fleet", "set", "cam", "--name", "gate"); !strings.Contains(renamed, "send_to_old_name:[desk]") {
		t.Errorf("the rename says %s", renamed)
	}
	if invited := desk.on("owner", "fleet", "invite", "cam2", "--group", "north,south"); !strings.Contains(invited, "token:") {
		t.Errorf("the invitation is %s", invited)
	}
}

func TestGatewayOfThePreviousReleaseIsSaidToTakeNoCommands(t *testing.T) {
	previous := release(t, previousVariable)
	t.Parallel()
	owner, old := newDaemon(t, "owner", briskInAnyRelease...), newDaemon(t, "old", briskInAnyRelease...)
	old.bin = previous
	owner.start()
	old.start()
	startFleet(t, owner)
	enrol(t, owner, old)
	eventually(t, "the owner says what the gateway lacks", func() bool {
		_, err := owner.try("--on", "old", "status")
		return err != nil && strings.Contains(err.Error(), "edged 0.3 or later")
	})
}
