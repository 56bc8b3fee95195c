package unattended_test

import (
	"bytes"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var also = flag.String("also", "", "TestRealSequences sends the files of this `folder` too")

// bufferingProxy leads to a link as a modem's proxy would on a poor network. It takes all that it is
// given at once, passes on 20 kB a second each way, and drops each connection after three seconds.
func bufferingProxy(t *testing.T, to *link) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	carry := func(from, to net.Conn) {
		held := make(chan []byte, 1<<14)
		defer close(held)
		go func() {
			due := time.Now()
			for packet := range held {
				if now := time.Now(); due.Before(now) {
					due = now
				}
				due = due.Add(time.Duration(len(packet)) * time.Second / 20_000)
				time.Sleep(time.Until(due))
				if _, err := to.Write(packet); err != nil {
					return
				}
			}
		}()
		for {
			packet := make([]byte, 1400)
			n, err := from.Read(packet)
			if err != nil {
				return
			}
			held <- packet[:n]
		}
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to.address())
			if err != nil {
				near.Close()
				continue
			}
			time.AfterFunc(3*time.Second, func() { near.Close(); far.Close() })
			go carry(near, far)
			go carry(far, near)
		}
	}()
	return listener.Addr().String()
}

// It takes minutes:
//
//	EDGED_CORPUS=DIR go test ./sim/unattended -run TestRealSequences -v -long -timeout 1h -parallel 4
func TestRealSequencesArriveIdentical(t *testing.T) {
	corpus := os.Getenv("EDGED_CORPUS")
	if corpus == "" || !*long {
		t.Skip("it needs EDGED_CORPUS and -long")
	}
	all, _ := filepath.Glob(filepath.Join(corpus, "sequences/bench/*"))
	meters, _ := filepath.Glob(filepath.Join(corpus, "sequences/bench/meter-*"))
	if len(meters) == 0 {
		t.Fatal("the corpus has no sequences/bench/meter-*")
	}
	if *also != "" {
		all = append(all, filepath.Clean(*also))
	}
	for _, memory := range []string{"64 MiB", "320 MiB"} {
		for way, folders := range map[string][]string{"direct": all, "proxy": meters} {
			t.Run(memory+" "+way, func(t *testing.T) {
				t.Parallel()
				cam, hub := newPair(t, fmt.Sprintf("send_memory = %q\nreceive_memory = %[1]q", memory))
				if way == "proxy" {
					cam.ctl("peer", "set", "hub", "--address", bufferingProxy(t, hub.link))
				}
				count := 0
				for _, folder := range folders {
					count += deliverFolder(t, cam, hub, folder)
				}
				if got := hub.holding("inbox"); got != count {
					t.Errorf("%d files arrived, want %d", got, count)
				}
				cam.trusts(hub)
				_, camPeak, _ := cam.usage()
				_, hubPeak, _ := hub.usage()
				t.Logf("peak memory: %.0f MB at cam, %.0f MB at hub", camPeak, hubPeak)
			})
		}
	}
}

// deliverFolder sends a folder, compares what arrives, and returns their number.
func deliverFolder(t *testing.T, cam, hub *daemon, folder string) int {
	t.Helper()
	before, size, asBytes := hub.link.count(), 0, 0
	for _, sent := range cam.ctl("send", "--wait", "--to", "hub", folder) {
		if sent["route"] == "bytes" {
			asBytes++
		}
	}
	files := filesIn(folder)
	for _, path := range files {
		name, err := filepath.Rel(filepath.Dir(folder), path)
		check(t, err)
		original := read(t, path)
		if size += len(original); !bytes.Equal(read(t, hub.path("inbox/cam/"+name)), original) {
			t.Errorf("%s differs", name)
		}
	}
	t.Logf("%s: %d files (%d as their own bytes) of %d bytes took %d on the link", filepath.Base(folder), len(files), asBytes, size, hub.link.count()-before)
	return len(files)
}
