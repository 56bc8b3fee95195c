package codec_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"

	"github.com/edged/edged/codec"
)

// A file becomes frames, and the frames become the same file.
func Example() {
	file := []byte("P5 256 256 255\n")
	for i := range 256 * 256 {
		x, y := i%256, i/256
		file = append(file, byte((x*x+y*y)/512))
	}

	var frames []codec.Frame
	original := io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
	sent, err := codec.Encode(context.Background(), original, codec.EncodeOptions{}, func(f codec.Frame) error {
		frames = append(frames, f)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	sent.Close()

	var rebuilt bytes.Buffer
	arrived, err := codec.Decode(context.Background(), &rebuilt, func() (f codec.Frame, err error) {
		if len(frames) == 0 {
			return f, io.ErrUnexpectedEOF
		}
		f, frames = frames[0], frames[1:]
		return f, nil
	}, codec.DecodeOptions{})
	if err != nil {
		log.Fatal(err)
	}
	arrived.Close()

	fmt.Println(arrived.Route, arrived.Fidelity, bytes.Equal(rebuilt.Bytes(), file))
	// Output: pnm exact true
}

// What is no image travels as its own bytes, and the result says why.
func ExampleEncode_bytes() {
	text := bytes.NewReader([]byte("meter 17: 04211.3 kWh\n"))
	result, err := codec.Encode(context.Background(), io.NewSectionReader(text, 0, text.Size()), codec.EncodeOptions{},
		func(codec.Frame) error { return nil })
	if err != nil {
		log.Fatal(err)
	}
	result.Close()
	fmt.Printf("%s: %s\n", result.Route, result.Reason)
	// Output: bytes: not an image format that edged splits
}
