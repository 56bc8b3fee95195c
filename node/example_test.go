package node_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/edged/edged/node"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// A camera delivers a file to a hub. Only the hub opens a port.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)

	hub, err := node.New(node.Options{Dir: filepath.Join(dir, "hub"), Listen: "127.0.0.1:0"})
	check(err)
	defer hub.Close()
	camera, err := node.New(node.Options{Dir: filepath.Join(dir, "camera")})
	check(err)
	defer camera.Close()
	check(hub.Pair("camera", camera.ID(), ""))
	check(camera.Pair("hub", hub.ID(), hub.Addr()))

	ctx := context.Background()
	check(camera.Send(ctx, "hub", "meter/reading.txt", strings.NewReader("04211.3 kWh")))

	for arrival, err := range hub.Arrivals(ctx, 0) {
		check(err)
		content, err := os.ReadFile(arrival.Path)
		check(err)
		fmt.Printf("%s sent %s: %s\n", arrival.Peer, arrival.Name, content)
		break // or else wait for the next file
	}
	// Output: camera sent meter/reading.txt: 04211.3 kWh
}

// A program that keeps the last Seq goes on where it stopped.
func ExampleNode_Arrivals() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	hub, err := node.New(node.Options{Dir: filepath.Join(dir, "hub"), Listen: "127.0.0.1:0"})
	check(err)
	defer hub.Close()
	camera, err := node.New(node.Options{Dir: filepath.Join(dir, "camera")})
	check(err)
	defer camera.Close()
	check(hub.Pair("camera", camera.ID(), ""))
	check(camera.Pair("hub", hub.ID(), hub.Addr()))

	ctx := context.Background()
	var handled uint64 // a real program stores this with its results
	for _, name := range []string{"monday.txt", "tuesday.txt"} {
		check(camera.Send(ctx, "hub", name, strings.NewReader("no change")))
		for arrival, err := range hub.Arrivals(ctx, handled) {
			check(err)
			fmt.Println(arrival.Name)
			handled = arrival.Seq
			break
		}
	}
	// Output:
	// monday.txt
	// tuesday.txt
}

func ExampleNode_Status() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	n, err := node.New(node.Options{Dir: dir})
	check(err)
	defer n.Close()

	status, err := n.Status()
	check(err)
	fmt.Println(len(status.Peers), "peers,", status.QueuedFiles, "files queued,", status.InboxFiles, "in the inbox")
	// Output: 0 peers, 0 files queued, 0 in the inbox
}
