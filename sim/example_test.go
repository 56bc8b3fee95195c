package sim_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"

	"github.com/edged/edged/sim"
	"github.com/edged/edged/sim/pages"
	"github.com/edged/edged/sim/wire"
)

// Two real nodes deliver a file over a link in memory.
func ExampleNetwork() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	network, err := sim.NewNetwork(wire.Options{})
	check(err)
	defer network.Close()
	camera, err := network.Add("camera")
	check(err)
	office, err := network.Add("office")
	check(err)
	check(sim.Pair(camera, office))

	parcel := sim.Parcel{File: pages.File{Name: "reading.txt", Data: []byte("04211.3 kWh")}}
	check(camera.Deliver(context.Background(), office, parcel))
	data, err := fs.ReadFile(office.Inbox(), "camera/reading.txt")
	check(err)
	fmt.Printf("%s\n", data)
	// Output: 04211.3 kWh
}
