// Command encode is what compare runs under an emulator. It codes each file
// against the reference that the one before has left.
//
//	encode [-from REFERENCE] [-to REFERENCE] [FILE...]
package main

import (
	"context"
	"flag"
	"log"
	"os"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

func main() {
	from, to := flag.String("from", "", "the stored reference to start from"), flag.String("to", "", "where to store the last reference")
	flag.Parse()
	opt := codec.EncodeOptions{Learn: true}
	if *from != "" {
		opt.Reference = must(codec.ParseReference(must(os.ReadFile(*from))))
	}
	for _, path := range flag.Args() {
		result := must(codec.Encode(context.Background(), container.InMemory(must(os.ReadFile(path))), opt, func(codec.Frame) error { return nil }))
		if opt.Reference != nil && !result.Referenced {
			log.Fatalf("%s went without its reference", path)
		}
		opt.Reference = result.Next
		result.Close()
	}
	if *to != "" {
		if err := os.WriteFile(*to, must(opt.Reference.MarshalBinary()), 0o600); err != nil {
			log.Fatal(err)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
