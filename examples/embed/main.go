// Embed runs two nodes, with data folders ./hub and ./camera, and delivers its standard input as a picture.
package main

import (
	"context"
	"log"
	"os"

	"github.com/edged/edged/node"
)

func main() {
	hub, err := node.New(node.Options{Dir: "hub", Listen: "127.0.0.1:0"})
	check(err)
	defer hub.Close()
	camera, err := node.New(node.Options{Dir: "camera"})
	check(err)
	defer camera.Close()

	check(hub.Pair("camera", camera.ID(), ""))
	check(camera.Pair("hub", hub.ID(), hub.Addr()))
	check(camera.Send(context.Background(), "hub", "photo.jpg", os.Stdin))
	log.Print("the hub has returned its receipt; see hub/inbox/camera")
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
