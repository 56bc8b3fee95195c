package node_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/edged/edged/node"
	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/daemon"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

const anyPort = "127.0.0.1:0"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("got %v, want %q", err, target)
		}
	}
}

func open(t *testing.T, opt node.Options) *node.Node {
	t.Helper()
	n, err := node.New(opt)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	return n
}

func pair(t *testing.T, camera, hub *node.Node) {
	t.Helper()
	must(t, hub.Pair("camera", camera.ID(), ""))
	must(t, camera.Pair("hub", hub.ID(), hub.Addr()))
}

func folderWith(t *testing.T, settings string) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "edged.toml"), []byte(settings), 0o600))
	return dir
}

// control reaches a node as edgectl does.
func control(t *testing.T, dir string) adminv1.AdminServiceClient {
	conn, err := grpc.NewClient("passthrough:///edged", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return admin.Dial(ctx, dir) }))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return adminv1.NewAdminServiceClient(conn)
}

// sendAway starts to send a file to a hub that does not answer, and returns once the queue lists it.
func sendAway(ctx context.Context, t *testing.T, camera *node.Node, ctl adminv1.AdminServiceClient, name string) <-chan error {
	t.Helper()
	sent := make(chan error, 1)
	go func() { sent <- camera.Send(ctx, "hub", name, strings.NewReader(name)) }()
	for ; len(sent) == 0; time.Sleep(time.Millisecond) {
		queue, err := ctl.ListTransfers(t.Context(), new(adminv1.ListTransfersRequest))
		must(t, err)
		for res, err := queue.Recv(); err == nil; res, err = queue.Recv() {
			if res.Transfer.Name == name {
				return sent
			}
		}
	}
	t.Fatal("Send did not wait:", <-sent)
	return nil
}

// read returns the contents of the next arrivals, and the last one's number.
func read(t *testing.T, n *node.Node, after uint64, count int) (contents string, last uint64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for a, err := range n.Arrivals(ctx, after) {
		must(t, err)
		data, err := os.ReadFile(a.Path)
		must(t, err)
		contents, last = contents+string(data), a.Seq
		if count--; count == 0 {
			break
		}
	}
	return contents, last
}

func TestANodeWithOnlyAFolderOpensNoPortAndStillReceives(t *testing.T) {
	camera, hub := open(t, node.Options{Dir: t.TempDir()}), open(t, node.Options{Dir: folderWith(t, `listen = "127.0.0.1:0"`)})
	if camera.Addr() != "" || hub.Addr() == "" {
		t.Fatalf("the camera listens on %q, and the hub on %q", camera.Addr(), hub.Addr())
	}
	pair(t, camera, hub)
	must(t, hub.Send(t.Context(), "camera", "a", strings.NewReader("a")))
	if got, _ := read(t, camera, 0, 1); got != "a" {
		t.Errorf("%q arrived", got)
	}
}

func TestTheDaemonNeedsOnlyAFolder(t *testing.T) {
	if _, err := daemon.New(daemon.Options{}); err == nil {
		t.Error("it opened without a folder")
	}
	d, err := daemon.New(daemon.Options{Dir: t.TempDir()})
	must(t, err)
	d.Ping()
	must(t, d.Close())
}

func TestBadOptionsAreNamed(t *testing.T) {
	busy, locked := t.TempDir(), t.TempDir()
	running := open(t, node.Options{Dir: busy, Listen: anyPort})
	must(t, open(t, node.Options{Dir: locked, Passphrase: []byte("right")}).Close())
	for want, opt := range map[string]node.Options{
		"Options.Dir":     {},
		"HOST:PORT":       {Dir: t.TempDir(), Listen: "7447"},
		"already in use":  {Dir: t.TempDir(), Listen: running.Addr()},
		busy:              {Dir: busy},
		"passphrase":      {Dir: locked},
		"line 1":          {Dir: folderWith(t, "colour = 1")},
		"remove http":     {Dir: folderWith(t, `http = "127.0.0.1:0"`)},
		"read the passph": {Dir: folderWith(t, `passphrase_file = "missing"`)},
	} {
		if _, err := node.New(opt); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBadCallsChangeNothing(t *testing.T) {
	camera, hub := open(t, node.Options{Dir: folderWith(t, `max_file_size = "4 B"`)}), open(t, node.Options{Dir: t.TempDir()})
	pair(t, camera, hub)
	ctx, body := t.Context(), strings.NewReader
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	wantErr(t, camera.Send(ctx, "nobody", "a", body("a")), node.ErrUnknownPeer)
	wantErr(t, camera.Unpair("nobody", false), node.ErrUnknownPeer)
	wantErr(t, camera.Send(ctx, "hub", "a", iotest.ErrReader(io.ErrUnexpectedEOF)), io.ErrUnexpectedEOF)
	wantErr(t, camera.Send(cancelled, "hub", "a", body("a")), context.Canceled)
	for what, err := range map[string]error{
		"no name":          camera.Send(ctx, "hub", "", body("a")),
		"no body":          camera.Send(ctx, "hub", "a", nil),
		"too large a file": camera.Send(ctx, "hub", "a", body("12345")),
		"no ID":            camera.Pair("other", "", ""),
		"its own ID":       camera.Pair("other", camera.ID(), ""),
		"a second name":    camera.Pair("other", hub.ID(), ""),
		"a bad address":    camera.Pair("hub", hub.ID(), "no port"),
	} {
		if err == nil || errors.Is(err, node.ErrStillQueued) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	s, err := camera.Status()
	must(t, err)
	if s.QueuedFiles != 0 || len(s.Peers) != 1 || s.Peers[0].Name != "hub" || s.Peers[0].Address != "" {
		t.Errorf("%+v", s)
	}
}

func TestAReaderThatRestartsMissesAndRepeatsNothing(t *testing.T) {
	options := node.Options{Dir: t.TempDir(), Listen: anyPort}
	camera, hub := open(t, node.Options{Dir: t.TempDir()}), open(t, options)
	pair(t, camera, hub)
	send := func(contents ...string) {
		for _, content := range contents {
			must(t, camera.Send(t.Context(), "hub", "latest.txt", strings.NewReader(content)))
		}
	}
	send("a", "b")
	first, cursor := read(t, hub, 0, 1)
	must(t, hub.Close())

	hub = open(t, options)
	pair(t, camera, hub)
	send("b", "a", "c") // a repeat, a change back, and a new one
	if rest, _ := read(t, hub, cursor, 3); first+rest != "abac" {
		t.Errorf("it read %q, and then %q", first, rest)
	}
}

func TestFilesWaitForAPeerThatIsAway(t *testing.T) {
	options := node.Options{Dir: t.TempDir()}
	camera, hub := open(t, options), open(t, node.Options{Dir: t.TempDir(), Listen: anyPort})
	must(t, camera.Pair("hub", hub.ID(), ""))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctl := control(t, options.Dir)
	first, second := sendAway(ctx, t, camera, ctl, "a"), sendAway(t.Context(), t, camera, ctl, "b")
	cancel()
	wantErr(t, <-first, context.Canceled, node.ErrStillQueued)
	if camera.Unpair("hub", false) == nil {
		t.Fatal("Unpair dropped the queue")
	}
	must(t, camera.Close())
	wantErr(t, <-second, node.ErrClosed, node.ErrStillQueued)

	pair(t, open(t, options), hub)
	if got, _ := read(t, hub, 0, 2); got != "ab" && got != "ba" {
		t.Errorf("%q arrived", got)
	}
}

func TestSendEndsWhenItsPeerIsEvictedOrUnpaired(t *testing.T) {
	dir := t.TempDir()
	camera, hub, ctl := open(t, node.Options{Dir: dir}), open(t, node.Options{Dir: t.TempDir()}), control(t, dir)
	pair(t, camera, hub)
	sent := sendAway(t.Context(), t, camera, ctl, "a")
	_, err := ctl.EvictPeer(t.Context(), &adminv1.EvictPeerRequest{Peer: "hub"})
	must(t, err)
	wantErr(t, <-sent, node.ErrEvicted, node.ErrStillQueued)
	pair(t, camera, hub)
	wantErr(t, camera.Send(t.Context(), "hub", "b", strings.NewReader("b")), node.ErrEvicted)

	must(t, camera.Unpair("hub", true))
	pair(t, camera, hub)
	sent = sendAway(t.Context(), t, camera, ctl, "c")
	must(t, camera.Unpair("hub", true))
	if err := <-sent; err == nil || errors.Is(err, node.ErrStillQueued) {
		t.Errorf("a file that was dropped gave %v", err)
	}
}

func TestSendReportsARefusal(t *testing.T) {
	camera, hub := open(t, node.Options{Dir: t.TempDir()}), open(t, node.Options{Dir: folderWith(t, `max_file_size = "4 B"`), Listen: anyPort})
	pair(t, camera, hub)
	err := camera.Send(t.Context(), "hub", "a", strings.NewReader("12345"))
	if !strings.Contains(fmt.Sprint(err), "not delivered to hub") || errors.Is(err, node.ErrStillQueued) {
		t.Errorf("got %v", err)
	}
}

func TestEveryCallFailsAfterClose(t *testing.T) {
	camera, hub := open(t, node.Options{Dir: t.TempDir()}), open(t, node.Options{Dir: t.TempDir(), Listen: anyPort})
	pair(t, camera, hub)
	must(t, camera.Send(t.Context(), "hub", "a", strings.NewReader("a")))
	var errs []error
	for range 2 {
		for _, err := range hub.Arrivals(t.Context(), 0) {
			errs = append(errs, err)
			must(t, hub.Close())
		}
	}
	if len(errs) != 3 || errs[0] != nil {
		t.Fatalf("got %v, want the file and then an error from each loop", errs)
	}
	_, err := hub.Status()
	for _, err := range append(errs[1:], err, hub.Pair("camera", camera.ID(), ""), hub.Unpair("camera", true), hub.Send(t.Context(), "camera", "a", strings.NewReader("a"))) {
		wantErr(t, err, node.ErrClosed)
	}
}

func TestErrorsAdviseThisPackagesOwnWay(t *testing.T) {
	dir := t.TempDir()
	camera, hub := open(t, node.Options{Dir: dir}), open(t, node.Options{Dir: t.TempDir()})
	pair(t, camera, hub)
	sendAway(t.Context(), t, camera, control(t, dir), "a")
	_, busy := node.New(node.Options{Dir: dir})
	for want, err := range map[string]error{
		"Options.Dir":         busy,
		"Unpair with force":   camera.Unpair("hub", false),
		`"nobody": call Pair`: camera.Send(t.Context(), "nobody", "a", strings.NewReader("a")),
		`"other"`:             camera.Unpair("other", false),
	} {
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "edgectl") || strings.Contains(text, " --") {
			t.Errorf("got %q, want %q and no command or flag", text, want)
		}
	}
}
